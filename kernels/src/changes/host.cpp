#include "changes/plan.hpp"
#include "common/executors.hpp"
#include "common/indexer.hpp"
#include "common/parallel.hpp"
#include "copy/word_plan.hpp"

namespace strideguard::detail {

void copy_changes_on_host(const ChangesPlan& plan) {
  const std::int64_t count = count_positions(plan.axes);
  const std::int64_t piece_bytes =
      lesser(plan.changes.piece, plan.changes.run.size) * plan.changes.element_bytes;
  const int threads = count_threads(0, count * piece_bytes, tuning::host_copy_bytes_per_thread);
  const auto walk = [&]<class Index, class Word>(Index, Word) {
    const Indexer<3, Index> indexer(plan.axes);
    in_parallel(threads, count, [&](std::int64_t begin, std::int64_t end) {
      const Changes changes = plan.changes;  // No store can alias a copy, so it stays in registers.
      for (std::int64_t position = begin; position < end; ++position) {
        changes.copy_piece<Word>(indexer(static_cast<Index>(position)));
      }
    });
  };
  with_word_type(plan.word_bytes, [&](auto word) {
    with_index_type([&](auto index) { walk(index, word); }, plan.axes);
  });
}

}  // namespace strideguard::detail

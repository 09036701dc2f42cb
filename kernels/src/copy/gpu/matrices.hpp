#pragma once

#include <algorithm>

#include "common/indexer.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/matrices_plan.hpp"
#include "copy/gpu/staged_run.hpp"

// The two steps of a block that transposes a few small matrices, between which its threads wait for
// each other. They are apart from the kernel so that host tests can run them.

namespace strideguard::detail {

template <int WordBytes, int CellBytes>
class MatrixCopy {
 public:
  struct Stack {
    std::byte* destination;
    const std::byte* source;
    int words;
    std::byte* staged;  ///< The copy of the source, which is aligned like it.
  };

  explicit MatrixCopy(const MatricesPlan& plan)
      : destination_(plan.destination),
        source_(plan.source),
        matrices_(static_cast<int>(plan.matrices)),
        stack_matrices_(plan.stack_matrices),
        matrix_words_(plan.rows * plan.columns),
        pitch_(plan.rows * WordBytes),
        rows_(plan.rows),
        columns_(plan.columns),
        stacks_(plan.stacks) {}

  STRIDEGUARD_HOST_DEVICE Stack locate(NarrowIndex index, std::byte* shared) const {
    const auto at = stacks_(index);
    const int left = matrices_ - static_cast<int>(at[MatricesPlan::first_matrix]);
    const std::byte* const source = source_ + at[CopyPlan::from];
    return {destination_ + at[CopyPlan::to], source,
            std::min(left, int{stack_matrices_}) * matrix_words_,
            shared + misalignment(source, tuning::vector_bytes)};
  }

  STRIDEGUARD_HOST_DEVICE void read(const Stack& stack, int thread) const {
    stage_run<WordBytes>(stack.staged, stack.source, 0, stack.words * WordBytes, thread);
  }

  /// Whole cells start at a sector. The few words on either side of them go one by one.
  STRIDEGUARD_HOST_DEVICE void write(const Stack& stack, int thread) const {
    const int early_bytes =
        -misalignment(stack.destination, tuning::sector_bytes) & (tuning::sector_bytes - 1);
    const int begin = std::min(early_bytes / WordBytes, stack.words);
    const int end = stack.words - (stack.words - begin) % cell_words;
    STRIDEGUARD_NO_UNROLL
    for (int word = begin + thread * cell_words; word < end;
         word += tuning::block_threads * cell_words) {
      store(stack.destination + word * WordBytes, gather<CellBytes>(stack, word));
    }
    const int word = thread < begin ? thread : end + thread - begin;
    if (word < stack.words) {
      store(stack.destination + word * WordBytes, gather<WordBytes>(stack, word));
    }
  }

 private:
  static constexpr int cell_words = CellBytes / WordBytes;

  /// The destination's words from `first` on. They reach no further than the next row.
  template <int Bytes>
  STRIDEGUARD_HOST_DEVICE Word<Bytes> gather(const Stack& stack, int first) const {
    const auto rows = static_cast<int>(rows_.divisor);
    const auto columns = static_cast<int>(columns_.divisor);
    const auto rows_before = static_cast<int>(columns_.divide(first));
    const auto matrix = static_cast<int>(rows_.divide(rows_before));
    const int row = rows_before - matrix * rows;
    const int column = first - rows_before * columns;
    const int left = columns - column;

    const int row_start = matrix * matrix_words_ + row;
    const int next_row_start = row_start + (row + 1 < rows ? 1 : matrix_words_ - row);
    const int here = row_start * WordBytes + column * pitch_;
    const int wrapped = next_row_start * WordBytes - left * pitch_;
    Word<Bytes> cell{};
    STRIDEGUARD_UNROLL
    for (int i = 0; i < Bytes / WordBytes; ++i) {
      const int offset = (i == 0 || i < left ? here : wrapped) + i * pitch_;
      insert(cell, i, load<Word<WordBytes>>(stack.staged + offset));
    }
    return cell;
  }

  std::byte* destination_;
  const std::byte* source_;
  int matrices_;
  int stack_matrices_;
  int matrix_words_;
  int pitch_;  ///< In the source, between the neighbours of a row.
  Divisor<NarrowIndex> rows_;
  Divisor<NarrowIndex> columns_;
  Indexer<3, NarrowIndex> stacks_;
};

/// Calls run(copy) with the plan's own MatrixCopy.
template <class Run>
void with_matrix_copy(const MatricesPlan& plan, const Run& run) {
  with_word_type(plan.word_bytes, [&]<std::size_t Bytes>(Word<Bytes>) {
    with_word_type(plan.cell_bytes, [&]<std::size_t Cell>(Word<Cell>) {
      if constexpr (Bytes <= lane_bytes && Cell >= lane_bytes) run(MatrixCopy<Bytes, Cell>(plan));
    });
  });
}

}  // namespace strideguard::detail

#include "witness/search.hpp"

#include <bit>
#include <random>
#include <utility>

// Adds random sampling, which gives the climb its start when thread 0 of block 0 does not make the
// access. There are at most 256 samples, from a fixed seed and biased to boundary values. So under
// the mask `thread == 127` in a block of 128, about one sample in six passes, and not one in 128.

namespace strideguard::ir {
namespace {

constexpr int samples = 256;
constexpr int max_sweeps = 3;
constexpr std::int64_t open_loop_tries = 3;

}  // namespace

Search::Search(const Summary& summary, const Launch& launch, Linearizer& linearizer,
               Evaluator& evaluator, const Access& access, Doubt doubt)
    : evaluator_(evaluator),
      path_(access.condition),
      doubt_(doubt),
      start_(first_counter + summary.loops.size()),
      last_(start_) {
  std::vector<Id> roots{access.offset, access.condition};
  for (const Id id : summary.expressions.cone(roots)) {
    const Node& node = summary.expressions[id];
    if (node.op != Op::runs) continue;
    const Iterations& loop = linearizer.iterations(node.value);
    // One more, for a loop that goes on because its variable has wrapped.
    last_[first_counter + node.value] =
        loop.counter.is_open ? open_loop_tries : loop.counter.high() + 1;
    variables_.push_back(first_counter + node.value);
    for (const LoopTest& test : summary.loops[node.value].tests)
      roots.insert(roots.end(), {test.first, test.step, test.limit});
  }
  const std::vector<Id> cone = summary.expressions.cone(roots);
  for (const Op op : {Op::block, Op::thread}) {
    for (int axis = 2; axis >= 0; --axis) {
      const std::size_t variable = (op == Op::block ? first_block : first_thread) + axis;
      last_[variable] = (op == Op::block ? launch.grid : launch.block)[axis] - 1;
      const auto is_it = [&](Id id) {
        return summary.expressions[id].op == op && summary.expressions[id].value == axis;
      };
      if (last_[variable] > 0 && std::ranges::any_of(cone, is_it)) variables_.push_back(variable);
    }
  }
}

void Search::stay_in_block(const Point& point) {
  std::copy_n(point.begin(), first_thread, start_.begin());
  std::erase_if(variables_, [](std::size_t variable) { return variable < first_thread; });
}

bool Search::improves(const Point& point, const Score& score, std::optional<Best>& best) {
  evaluator_.move_to(point);
  const std::optional<std::int64_t> passes = evaluator_.value(path_);
  if (passes ? *passes == 0 : doubt_ == Doubt::fails) return false;
  const std::optional<Wide> own = score();
  if (!own || (best && *own <= best->score)) return false;
  best = {point, *own};
  return true;
}

std::optional<Search::Best> Search::sample(const Score& score, Wide enough) {
  std::optional<Best> best;
  Point point = start_;
  improves(point, score, best);
  std::minstd_rand random;
  for (int i = 0; i < samples && !variables_.empty() && (!best || best->score < enough); ++i) {
    // Path conditions tend to pick out the first and the last values.
    for (const std::size_t variable : variables_) {
      const std::int64_t any =
          std::uniform_int_distribution<std::int64_t>(0, last_[variable])(random);
      const std::array choices{any,    any, std::int64_t{0}, last_[variable], any >> random() % 8,
                               any % 4};
      point[variable] = choices[random() % choices.size()];
    }
    improves(point, score, best);
  }
  return best;
}

std::optional<Search::Best> Search::climb(const Score& score, Wide enough) {
  const std::optional<Best> foot = sample(score, -(Wide{1} << 126));
  std::optional<Best> summit;
  std::vector<std::size_t> order = variables_;
  // Two orders are tried, since counters outweigh blocks in a grid-stride loop, and blocks outweigh
  // counters in a loop within a row.
  for (int attempt = 0; foot && attempt < 2; ++attempt) {
    std::optional<Best> best = foot;
    bool has_moved = true;
    for (int sweep = 0; sweep < max_sweeps && std::exchange(has_moved, false); ++sweep) {
      for (const std::size_t variable : order) {
        for (int bit =
                 static_cast<int>(std::bit_width(static_cast<std::uint64_t>(last_[variable]))) - 1;
             bit >= 0; --bit) {
          if (best->score >= enough) return best;
          Point point = best->point;
          point[variable] ^= std::int64_t{1} << bit;
          has_moved |= point[variable] <= last_[variable] && improves(point, score, best);
        }
      }
    }
    if (!summit || best->score > summit->score) summit = best;
    if (order.empty() || order[0] < first_counter) break;
    std::ranges::stable_partition(order,
                                  [](std::size_t variable) { return variable < first_thread; });
  }
  return summit;
}

}  // namespace strideguard::ir

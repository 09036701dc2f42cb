#include "proved_ranges.hpp"

#include <algorithm>

namespace strideguard::detail {
namespace {

/// The ranges that a family keeps, and also its earlier launches. One call site may serve the
/// layers of a model, each with sizes of its own.
constexpr std::size_t max_kept = 32;

/// Sets a flag for as long as it lives, unless that is set already.
class Turn {
 public:
  explicit Turn(std::atomic_flag& flag)
      : flag_(flag), is_mine_(!flag.test_and_set(std::memory_order_acquire)) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (is_mine_) flag_.clear(std::memory_order_release);
  }

  explicit operator bool() const { return is_mine_; }

 private:
  std::atomic_flag& flag_;
  bool is_mine_;
};

template <class T>
void keep_latest(std::vector<T>& kept, const T& value) {
  if (kept.size() == max_kept) kept.erase(kept.begin());
  kept.push_back(value);
}

/// The earlier launch that is most like this one, or null if no range can have both. Of several it
/// is the oldest, which is the likeliest to differ in its grid too.
const ir::Numbers* nearest(std::span<const ir::Numbers> earlier,
                           const ProvedRanges::Sample& launch) {
  const ir::Numbers* best = nullptr;
  int least = 0;
  for (const ir::Numbers& other : earlier) {
    const std::optional<int> distance = ir::distance(other, launch.numbers, launch.arguments);
    if (!distance || (best != nullptr && *distance >= least)) continue;
    best = &other;
    least = *distance;
  }
  return best;
}

}  // namespace

std::optional<Verdicts> ProvedRanges::find(const Sample& launch) {
  const Turn turn(is_busy_);
  const Family* family = turn ? families_.peek(launch.key) : nullptr;
  if (family == nullptr) return std::nullopt;
  for (const auto& [range, verdicts] : family->proved) {
    if (!range.contains(launch.numbers)) continue;
    hits_.fetch_add(1, std::memory_order_relaxed);
    return verdicts;
  }
  return std::nullopt;
}

void ProvedRanges::learn(const Sample& launch, const Verdicts& verdicts, const Prove& prove) {
  const Turn turn(is_busy_);
  if (!turn) return;
  Family* family = families_.peek(launch.key);
  if (family == nullptr) family = families_.keep(launch.key, std::make_shared<Family>()).get();
  const ir::Numbers* other = nearest(family->earlier, launch);
  if (other == nullptr) return keep_latest(family->earlier, launch.numbers);
  if (*other == launch.numbers || family->wait-- > 0) return;

  const std::vector<ir::SizeRange> guesses =
      ir::ranges_through(*other, launch.numbers, launch.arguments);
  const auto proved = std::ranges::find_if(guesses, prove);
  if (proved != guesses.end()) {
    keep_latest(family->proved, {*proved, verdicts});
  } else {
    // Either launch may be an odd one out. If the earlier were kept, it could spoil every pair.
    family->earlier.erase(family->earlier.begin() + (other - family->earlier.data()));
    family->earlier.push_back(launch.numbers);
  }
  // The wait doubles with each failure, and with every fourth success, since a range that is proved
  // may be of no use. So the attempts cost next to nothing in the long run.
  constexpr int effort_of_failure = 4;
  constexpr int max_effort = 16 * effort_of_failure;
  family->effort =
      std::min(family->effort + (proved != guesses.end() ? 1 : effort_of_failure), max_effort);
  family->wait = (1 << family->effort / effort_of_failure) - 1;
}

}  // namespace strideguard::detail

#include "precision/typical_term.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "common/indexer.hpp"
#include "common/words.hpp"

namespace strideguard::detail {

double typical_share(const Reduction& magnitudes) {
  constexpr std::int64_t max_samples = 1 << 16;
  const std::int64_t terms = magnitudes.terms();
  const std::int64_t all_terms = count_positions(magnitudes.outputs) * terms;
  const Indexer<4, WideIndex> outputs(magnitudes.outputs);
  const Indexer<2, WideIndex> reduced(magnitudes.reduced);

  std::mt19937_64 random;
  std::vector<double> shares;
  for (std::int64_t i = 0; i < std::min(all_terms, max_samples); ++i) {
    const WideIndex position = all_terms <= max_samples ? i : random() % all_terms;
    const auto output = outputs(position / terms);
    const auto term = reduced(position % terms);
    const auto factor = [&](Reduction::Operand input) {
      const DtypeInfo& type = info(magnitudes.input_dtypes[input]);
      const std::byte* at = magnitudes.inputs[input] + output[input] + term[input];
      return std::abs(decode(load_word(at, static_cast<int>(type.size)), type.format));
    };
    const double share = factor(Reduction::x) * (magnitudes.is_dot ? factor(Reduction::y) : 1) /
                         load<double>(magnitudes.values + output[Reduction::value]);
    if (share > 0 && std::isfinite(share)) shares.push_back(share);
  }
  if (shares.empty()) return 1 / std::max(static_cast<double>(terms), 1.0);
  const auto middle = shares.begin() + std::ssize(shares) / 2;
  std::ranges::nth_element(shares, middle);
  return *middle;
}

}  // namespace strideguard::detail

// `mask *= bools` silently made a float mask bool, and masked_fill's value then overflowed it.

#include <array>
#include <iostream>
#include <limits>

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

int main() try {
  const sg::Contract multiply(
      "multiply", {sg::in("mask"), sg::in("keep"), sg::out("product").promote("mask", "keep")});
  const sg::Contract masked_fill("masked_fill", {sg::inout("mask").dtype_variable("T"),
                                                 sg::scalar("value").dtype_variable("T")});

  std::array<float, 4> floats{};
  std::array<bool, 8> bools{};
  const sg::View mask = sg::view(floats.data(), {4});
  const sg::View keep = sg::view(bools.data(), {4});
  const sg::View product = sg::view(&bools[4], {4});
  const float lowest = std::numeric_limits<float>::lowest();

  const auto wrong_result =
      sg::validate(multiply, std::vector<sg::Argument>{mask, keep, product}, mask.device());
  const auto overflow =
      sg::validate(masked_fill, std::vector<sg::Argument>{product, lowest}, mask.device());
  std::cout << sg::render(wrong_result) << '\n' << sg::render(overflow) << '\n';
  return wrong_result.at(0).rule == sg::Rule::dtype && overflow.at(0).rule == sg::Rule::scalar_range
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

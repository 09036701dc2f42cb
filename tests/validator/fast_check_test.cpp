#include <strideguard/detail/derived.hpp>

#include "rules.hpp"
#include "support/contracts.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

/// Calls that are mostly valid, so that a single fault is common and cannot hide behind another.
class RandomCall {
 public:
  explicit RandomCall(int seed) : random_(seed) {
    for (std::int64_t axis = random_.between(0, 3); axis > 0; --axis) {
      shape_.push_back(random_.pick({1, 2, 4, 4, 8}));
    }
    const std::int64_t tensors = random_.one_in(50) ? 14 : random_.between(1, 3);
    views_.reserve(tensors);
    while (std::ssize(parameters) < tensors) add_tensor();
    for (std::int64_t i = random_.between(0, 2); i > 0; --i) add_derived(tensors);
    add_scalar();
  }

  std::vector<Parameter> parameters;
  std::vector<Argument> arguments;

 private:
  bool rarely() { return random_.one_in(25); }

  void add_tensor() {
    Parameter tensor{.name = detail::concat("t", parameters.size()),
                     .role = random_.pick({Role::in, Role::in, Role::out})};
    if (random_.one_in(3)) tensor.dtypes = {Dtype::float32, Dtype::int8};
    if (random_.one_in(3)) tensor.dtype_variable = "T";
    if (random_.one_in(6)) tensor.promote = {"t0", random_.pick({"t0", "t0", "n0"})};
    if (random_.one_in(2)) tensor.layout.kind = static_cast<Layout::Kind>(random_.between(0, 7));
    if (random_.one_in(4)) tensor.layout.axis = static_cast<int>(random_.between(-2, 1));
    if (random_.one_in(4)) tensor.layout.pitch_align = random_.pick({2, 16});
    if (random_.one_in(4)) tensor.align = 16;
    if (random_.one_in(4)) tensor.may_alias = {"t0"};
    if (!parameters.empty() && random_.one_in(8)) tensor.same_shape = {"t0"};
    tensor.index_bits = random_.pick({32, 64});
    tensor.optional = random_.one_in(4);
    tensor.host_memory = random_.one_in(2);
    if (!random_.one_in(3)) {
      tensor.shape = pattern();
      tensor.broadcast = random_.one_in(5);
    }
    parameters.push_back(tensor);
    arguments.push_back(rarely() ? Argument() : Argument(views_.emplace_back(view())));
  }

  std::vector<Extent> pattern() {
    std::vector<Extent> extents;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      const std::string name = detail::concat("n", axis);
      extents.push_back(random_.one_in(6) ? Extent(shape_[axis])
                                          : Extent(rarely() ? name + " + 0" : name));
    }
    if (random_.one_in(4)) {
      const auto place = extents.begin() + random_.between(0, std::ssize(extents));
      extents.insert(place == extents.end() || random_.one_in(2) ? place : extents.erase(place),
                     random_.pick({"...", "...", "some...", "_..."}));
    }
    return extents;
  }

  View view() {
    if (!views_.empty() && rarely()) return views_.front();
    Dims shape = shape_;
    if (rarely()) shape.push_back(2);
    if (!shape.empty() && random_.one_in(10)) {
      shape[random_.between(0, std::ssize(shape) - 1)] = random_.between(0, 3);
    }
    Dims strides = random_.one_in(4) ? random_placement(random_, shape, false).strides
                                     : contiguous_strides(shape);
    if (!shape.empty() && rarely()) strides[0] = 1L << 31;
    const std::uintptr_t address = rarely() ? 0 : (rarely() ? 1 : views_.size() + 1) << 40;
    View made = paper(shape, strides,
                      rarely()   ? Dtype::int16
                      : rarely() ? Dtype::int8
                                 : Dtype::float32,
                      address + (rarely() ? random_.between(1, 8) : 0));
    if (!rarely()) made = made.on(Device::cuda());
    if (rarely()) made = made.as_read_only();
    if (rarely()) made = made.negated();
    return rarely() ? made.within({made.data(), 16}) : made;
  }

  void add_derived(std::int64_t tensors) {
    Parameter derived{.role = random_.pick({Role::stride, Role::size}),
                      .axis = static_cast<int>(random_.between(-1, 1)),
                      .scale = rarely() ? 1L << 61 : random_.pick({1, 1, 4}),
                      .value_type = random_.pick({Dtype::int64, Dtype::int32, Dtype::uint8})};
    for (std::int64_t i = random_.between(1, 2); i > 0; --i) {
      derived.of.push_back(detail::concat("t", random_.between(0, tensors - 1)));
    }
    derived.is_count = derived.role == Role::size && random_.one_in(3);
    if (derived.is_count && random_.one_in(2)) derived.axis = Parameter::every_axis;
    if (random_.one_in(4)) derived.name = "n1";
    parameters.push_back(derived);
    arguments.push_back(random_.one_in(5) ? Argument(random_.pick({1, 4})) : Argument());
  }

  void add_scalar() {
    Parameter number =
        typed(scalar("n0"), random_.pick({Dtype::int32, Dtype::uint64, Dtype::float16}));
    if (rarely()) number.dtypes = Dtype::boolean;
    parameters.push_back(number);
    arguments.push_back(!random_.one_in(8)
                            ? Argument(shape_.empty() ? 1 : shape_[0])
                            : random_.pick<Argument>({-1, 70'000, 1e5, 0.5, UINT64_MAX, {}}));
  }

  Random random_;
  Dims shape_;
  std::vector<View> views_;
};

/// What find_errors() finds, in any order, with every rule run and no fast check.
std::vector<Finding> find_errors_by_rules(const detail::Call& call, Device device) {
  std::vector<Finding> findings;
  for (std::size_t position = 0; position < call.size(); ++position) {
    if (call.parameters[position].is_tensor())
      detail::check_tensor(call, position, device, findings);
  }
  detail::check_dtypes(call, findings);
  detail::check_shapes(call, findings);
  detail::check_aliasing(call, findings);
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (parameter.is_derived()) {
      detail::check_derived(call, position, findings, nullptr);
    } else if (!parameter.is_tensor()) {
      detail::check_scalar(call, position, findings);
    }
  }
  return findings;
}

std::vector<std::string> sorted_text(const std::vector<Finding>& findings) {
  std::vector<std::string> lines;
  lines.reserve(findings.size());
  for (const Finding& finding : findings) lines.push_back(render({&finding, 1}));
  std::ranges::sort(lines);
  return lines;
}

TEST(FastCheck, NeverChangesAFindingOrAFilledInValue) {
  const int calls = is_thorough() ? 1'000'000 : 40'000;
  int valid = 0;
  int plain = 0;
  for (int seed = 0; seed < calls; ++seed) {
    const RandomCall random(seed);
    const Contract contract("kernel", random.parameters);
    const detail::Call call(contract, random.arguments);
    std::vector<std::int64_t> values(call.size());
    std::vector<void*> addresses(call.size());
    for (std::size_t i = 0; i < call.size(); ++i) addresses[i] = &values[i];
    const std::vector<Finding> findings =
        detail::find_errors(call, Device::cuda(), addresses.data());
    ASSERT_EQ(sorted_text(findings), sorted_text(find_errors_by_rules(call, Device::cuda())))
        << seed;
    const std::vector<std::int64_t> stored = values;
    std::ranges::fill(values, 0);
    if (detail::passes_fast_check(call, Device::cuda(), addresses.data())) {
      ++plain;
      ASSERT_TRUE(findings.empty() && values == stored) << seed;
    }
    if (!findings.empty()) continue;

    ++valid;
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (!call.parameters[i].is_derived()) continue;
      ASSERT_EQ(static_cast<int>(stored[i]), static_cast<int>(detail::derive(call, i).value))
          << seed;
    }
  }
  EXPECT_GT(valid, calls / 10);
  EXPECT_GT(plain, calls / 100);
}

}  // namespace
}  // namespace strideguard::testing

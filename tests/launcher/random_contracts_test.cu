#include "kernels.cuh"
#include "support/layouts.hpp"

// Random contracts on random layouts, for a kernel that relies on every word of its contract.

namespace strideguard::testing {
namespace {

using Kind = Layout::Kind;
using I = std::int64_t;

/// What the kernel takes for granted of one tensor.
struct Assumed {
  Kind kind;
  int axis;
  int align;
  int pitch_align;
};

struct Assumptions {
  Assumed x{}, y{}, out{};
  bool trusts_strides;  ///< It uses every stride that it is handed, and not only the free ones.
  bool accumulates;
  I n0, n1, n2;
};

/// out = 3 * x + y, or that added to out. Where an assumption fails, the result is wrong.
struct Combine {
  struct Strides {
    I s0, s1, s2;
  };

  TEST_KERNEL Strides used(Assumed tensor, Strides given, const Assumptions& all) {
    const I n0 = all.n0, n1 = all.n1, n2 = all.n2;
    if (all.trusts_strides || tensor.kind == Kind::strided) return given;
    if (tensor.kind == Kind::column_major) return {1, n0, n0 * n1};
    if (tensor.kind == Kind::channels_last) return {n1 * n2, 1, n1};
    if (tensor.kind == Kind::rows) return {n1 * given.s1, given.s1, 1};
    if (tensor.kind == Kind::dense_from) return {given.s0, tensor.axis == 1 ? n2 : given.s1, 1};
    if (tensor.kind != Kind::unit_stride) return {n1 * n2, n2, 1};  // For same_order, a flat walk.
    return {tensor.axis == 0 ? 1 : given.s0, tensor.axis == 1 ? 1 : given.s1,
            tensor.axis == 2 ? 1 : given.s2};
  }

  TEST_KERNEL bool is_aligned(const int* data, Assumed tensor, Strides strides) {
    const I pitch = tensor.kind == Kind::rows ? strides.s1
                    : tensor.axis == 0        ? strides.s2
                                              : strides.s0;
    return reinterpret_cast<I>(data) % tensor.align == 0 && 4 * pitch % tensor.pitch_align == 0;
  }

  TEST_KERNEL void run(const int* x, const int* y, int* out, I x0, I x1, I x2, I y0, I y1, I y2,
                       I out0, I out1, I out2, Assumptions all) {
    const Strides a = used(all.x, {x0, x1, x2}, all);
    const Strides b = used(all.y, {y0, y1, y2}, all);
    const Strides c = used(all.out, {out0, out1, out2}, all);
    if (!is_aligned(x, all.x, a) || !is_aligned(y, all.y, b) || !is_aligned(out, all.out, c))
      return;
    for (I i = 0; i < all.n0; ++i) {
      for (I j = 0; j < all.n1; ++j) {
        for (I k = 0; k < all.n2; ++k) {
          int& result = out[i * c.s0 + j * c.s1 + k * c.s2];
          result = 3 * x[i * a.s0 + j * a.s1 + k * a.s2] + y[i * b.s0 + j * b.s1 + k * b.s2] +
                   (all.accumulates ? result : 0);
        }
      }
    }
  }
};

class RandomContracts : public LauncherTest {
 protected:
  enum class Sharing : std::uint8_t { none, in_place, overlapping };

  struct Draw {
    Dims shape;
    Sharing sharing;
    Assumptions assumptions;
    std::vector<Parameter> parameters;
  };

  static Assumed draw_tensor(Random& random, Parameter& tensor, std::optional<Kind> kind) {
    Layout& layout = tensor.layout;
    layout.kind = kind.value_or(
        random.pick({Kind::contiguous, Kind::column_major, Kind::channels_last, Kind::unit_stride,
                     Kind::dense_from, Kind::rows, Kind::strided}));
    layout.axis = static_cast<int>(random.between(layout.kind == Kind::dense_from ? 1 : 0, 2));
    const bool has_pitch = layout.kind == Kind::unit_stride || layout.kind == Kind::rows ||
                           (layout.kind == Kind::dense_from && layout.axis == 2);
    layout.pitch_align = has_pitch ? random.pick({1, 1, 16}) : 1;
    tensor.align = random.pick({4, 4, 16});
    tensor.index_bits = 32;
    return {layout.kind, layout.axis, static_cast<int>(tensor.align),
            static_cast<int>(layout.pitch_align)};
  }

  static bool is_free(const Assumed& tensor, int axis) {
    return tensor.kind == Kind::strided || (tensor.kind == Kind::rows && axis == 1) ||
           (tensor.kind == Kind::unit_stride && axis != tensor.axis) ||
           (tensor.kind == Kind::dense_from && axis < tensor.axis);
  }

  static Draw draw(Random& random) {
    const Dims shape = random_shape(random, 3, 600);
    Draw drawn{shape,
               random.pick({Sharing::none, Sharing::none, Sharing::in_place, Sharing::overlapping}),
               {},
               {}};
    Assumptions& all = drawn.assumptions;
    all = {.trusts_strides = random.one_in(2),
           .accumulates = random.one_in(2),
           .n0 = shape[0],
           .n1 = shape[1],
           .n2 = shape[2]};
    const auto flat = random.one_in(8) ? std::optional(Kind::same_order) : std::nullopt;

    Parameter x = in("x").shape("a", "b", "c");
    Parameter y = in("y").shape("a", "b", "c").broadcast().convert();
    Parameter sums = (all.accumulates ? inout("out") : out("out")).shape("a", "b", "c");
    sums.overwrites = !all.accumulates && random.one_in(2);
    all.x = draw_tensor(random, x, flat);
    all.y = draw_tensor(random, y, flat);
    all.out = draw_tensor(random, sums, flat);
    const bool shares_strides = all.trusts_strides && random.one_in(3);
    if (drawn.sharing == Sharing::in_place || shares_strides) {
      sums.layout = x.layout;
      all.out = {all.x.kind, all.x.axis, all.out.align, all.x.pitch_align};
    }
    if (drawn.sharing == Sharing::in_place && !random.one_in(4)) sums.may_alias = {"x"};

    drawn.parameters = {x, y, sums};
    for (const auto& [name, tensor] :
         {std::pair("x", all.x), std::pair("y", all.y), std::pair("out", all.out)}) {
      for (int axis = 0; axis < 3; ++axis) {
        if (!all.trusts_strides && !is_free(tensor, axis)) {
          drawn.parameters.push_back(scalar(detail::concat(name, axis)));
        } else if (shares_strides && name != y.name) {
          drawn.parameters.push_back(stride_of({"x", "out"}, axis));
        } else {
          drawn.parameters.push_back(stride_of(name, axis));
        }
      }
    }
    drawn.parameters.push_back(scalar("assumptions"));
    return drawn;
  }

  static void run(const Draw& drawn, const View& x, const View& y, const View& sums) {
    const Kernel kernel{target<Combine>(), Contract("combine", drawn.parameters)};
    if (drawn.assumptions.trusts_strides) {
      const FillIn _;
      return kernel[copying](x, y, sums, _, _, _, _, _, _, _, _, _, drawn.assumptions);
    }
    const Dims& a = x.strides();
    const Dims& b = y.strides();
    const Dims& c = sums.strides();
    kernel[copying](x, y, sums, a[0], a[1], a[2], b[0], b[1], b[2], c[0], c[1], c[2],
                    drawn.assumptions);
  }

  static std::vector<int> gathered(const std::vector<int>& storage, const Placement& place) {
    std::vector<int> values;
    for (const I position : place.positions()) values.push_back(storage[position]);
    return values;
  }

  static void compare(int seed) {
    Random random(seed);
    const Draw drawn = draw(random);
    const Dims& shape = drawn.shape;
    const Placement at_out = random_placement(random, shape, true);
    const Placement at_x =
        drawn.sharing == Sharing::in_place ? at_out : random_placement(random, shape, false);
    Dims y_shape = shape;
    for (int axis = 0; axis < 3; ++axis) y_shape[axis] = random.one_in(5) ? 1 : shape[axis];
    const Placement at_y = random_placement(random, y_shape, false);

    const std::vector<int> out_values = counting(std::max(at_out.storage, at_x.storage), 1000);
    const std::vector<int> x_values =
        drawn.sharing == Sharing::none ? counting(at_x.storage, -70'000) : out_values;
    const std::vector<int> y_values = counting(at_y.storage, 5'000'000);
    const Memory out_memory(out_values, device());
    const Memory x_memory(x_values, device());
    const Memory y_memory(y_values, device());
    const Memory wide_y(std::vector<I>(y_values.begin(), y_values.end()), device());
    run(drawn,
        (drawn.sharing == Sharing::none ? x_memory : out_memory)
            .view(shape, at_x.strides, at_x.offset),
        random.one_in(4) ? wide_y.view(y_shape, at_y.strides, at_y.offset)
                         : y_memory.view(y_shape, at_y.strides, at_y.offset),
        out_memory.view(shape, at_out.strides, at_out.offset));

    const Placement full_y{shape, paper(y_shape, at_y.strides).expanded(shape).strides(),
                           at_y.offset};
    const std::vector<int> xs = gathered(x_values, at_x);
    const std::vector<int> ys = gathered(y_values, full_y);
    const std::vector<I> targets = at_out.positions();
    std::vector<int> expected = out_values;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      expected[targets[i]] =
          3 * xs[i] + ys[i] + (drawn.assumptions.accumulates ? out_values[targets[i]] : 0);
    }
    const std::vector<int> results = out_memory.read();
    ASSERT_TRUE(results == expected) << "against a naive loop";
    ASSERT_TRUE(x_memory.read() == x_values && y_memory.read() == y_values);

    const Memory dense_out(gathered(out_values, at_out), device());
    run(drawn, Memory(xs, device()).view(shape), Memory(ys, device()).view(shape),
        dense_out.view(shape));
    ASSERT_TRUE(dense_out.read() == gathered(results, at_out))
        << "against the launch on dense tensors";
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(RandomContracts);

TEST_P(RandomContracts, ARepairedLaunchEqualsTheDenseOneBitForBit) {
  const int cases = (GetParam() == Backend::host ? 5000 : 1000) * (is_thorough() ? 20 : 1);
  for (int seed = 0; seed < cases && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_THROW(compare(seed));
  }
  EXPECT_GT(copies().launches, cases);
}

}  // namespace
}  // namespace strideguard::testing

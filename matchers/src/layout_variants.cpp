#include <algorithm>
#include <cmath>
#include <cstring>

#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/layout.hpp>
#include <strideguard/layout_variants.hpp>
#include <strideguard/precision.hpp>

namespace strideguard::detail {

std::int64_t OddLayout::bytes_for(const View& model) const {
  const View paper(model.data(), model.dtype(), model.shape(), strides, model.device());
  return std::max(paper.byte_range().end, model.bytes()) + offset * model.element_size();
}

std::vector<OddLayout> odd_layouts(const View& input) {
  const Dims& shape = input.shape();
  const std::size_t rank = shape.size();
  std::vector<OddLayout> layouts;
  const auto add = [&](std::string name, const Dims& strides) {
    const bool is_new = std::ranges::count(layouts, strides, &OddLayout::strides) == 0;
    const View paper(input.data(), input.dtype(), shape, strides, input.device());
    if (is_new && !paper.is_contiguous() && !moves_packed_axis(input, strides)) {
      layouts.push_back({std::move(name), strides});
    }
  };
  if (input.empty()) return layouts;

  if (rank >= 2) {
    add("transposed", staging_strides(input, Layout{Layout::Kind::unit_stride, -2}));
    add("with its axes reversed", staging_strides(input, Layout{Layout::Kind::column_major}));

    Dims padded = shape;
    padded[rank - 1] += 3;
    add("with padded rows", contiguous_strides(padded));
  }
  if (rank >= 3) {
    Dims taller = shape;
    taller[rank - 2] += 2;
    add("sliced along axis -2", contiguous_strides(taller));
  }
  if (rank >= 4) add("channels-last", staging_strides(input, Layout{Layout::Kind::channels_last}));
  Dims stepped = contiguous_strides(shape);
  for (std::size_t axis = 0; axis < rank; ++axis) stepped[axis] *= 2;
  add("stepped", stepped);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    Dims slice = shape;
    slice[axis] = 1;
    Dims strides = contiguous_strides(slice);
    strides[axis] = 0;
    add(concat("broadcast along axis ", axis), strides);
  }
  layouts.push_back({"misaligned", contiguous_strides(shape), 1});
  return layouts;
}

}  // namespace strideguard::detail

namespace strideguard::matchers {
namespace {

using detail::concat;
using detail::OddLayout;

constexpr std::uint8_t poison = 0xFF;

/// A copy that is done when this returns.
void assign(const View& destination, const View& source, Stream stream) {
  copy(destination, source, stream);
  if (destination.device() != Device::host()) synchronize(stream);
}

/// Tensors in memory of their own.
class Copies {
 public:
  explicit Copies(Stream stream) : stream_(stream) {}

  /// Like `model` but for its layout, and poisoned.
  View blank(const View& model, const OddLayout& layout) {
    const std::int64_t bytes = layout.bytes_for(model);
    const Device device = model.device() == Device::host() ? Device::host() : current_gpu();
    const Buffer& buffer = buffers_.emplace_back(bytes, device, stream_);
    const std::vector<std::uint8_t> filling(bytes, poison);
    assign(buffer.view(Dtype::uint8, {bytes}), view(std::span(filling), Device::host()), stream_);
    return buffer.view(model.dtype(), {model.count()})
        .as_strided(model.shape(), layout.strides, layout.offset)
        .named(model.name());
  }
  View blank(const View& model) { return blank(model, {"", contiguous_strides(model.shape())}); }

  View of(View source, const OddLayout& layout) {
    const View whole = blank(source, layout);
    View destination = whole;
    for (int axis = 0; axis < whole.rank() && !whole.empty(); ++axis) {
      if (layout.strides[axis] != 0) continue;
      destination = destination.sliced(axis, 0, 1);
      source = source.sliced(axis, 0, 1);
    }
    assign(destination, source, stream_);
    return whole;
  }
  View of(const View& source) { return of(source, {"", contiguous_strides(source.shape())}); }

 private:
  Stream stream_;
  std::vector<Buffer> buffers_;
};

using Bytes = std::vector<std::uint8_t>;

/// In row-major order.
Bytes bytes_of(const View& view, Stream stream) {
  Copies copies(stream);
  const View dense = copies.of(view);
  Bytes bytes(dense.bytes());
  detail::fetch(dense.device(), bytes.data(), dense.data(), dense.bytes(), stream);
  return bytes;
}

/// Whether a kernel changed some element to what is not NaN.
bool has_result(const Bytes& before, const Bytes& after, const DtypeInfo& type) {
  for (std::size_t at = 0; at < after.size(); at += type.size) {
    if (std::memcmp(&before[at], &after[at], type.size) == 0) continue;
    if (type.kind != DtypeKind::floating) return true;
    std::uint64_t code = 0;
    std::memcpy(&code, &after[at], type.size);
    if (!std::isnan(detail::decode(code, type.format))) return true;
  }
  return false;
}

/// "input 1 (y)", or "output 0" for a view with no name.
std::string title_of(std::string_view role, std::size_t position, const View& view) {
  const std::string name = concat(" (", detail::printable(view.name()), ")");
  return concat(role, " ", position, view.name().empty() ? "" : name);
}

/// Empty if there is none. `of` names the output, if there are several.
std::string difference(const Bytes& a, const Bytes& b, const View& output, const std::string& of) {
  const std::int64_t size = output.element_size();
  std::int64_t count = 0;
  std::int64_t first = 0;
  for (std::int64_t i = 0; i < output.count(); ++i) {
    if (std::memcmp(&a[i * size], &b[i * size], size) != 0 && count++ == 0) first = i;
  }
  if (count == 0) return "";
  return concat("changes ", count, " of ", output.count(), " elements", of, ", the first at ",
                detail::shape_text(detail::index_at(first, output.shape())));
}

}  // namespace

void for_each_layout(const std::vector<View>& inputs,
                     const std::function<void(const LayoutVariant&)>& visit, Stream stream) {
  for (std::size_t argument = 0; argument < inputs.size(); ++argument) {
    for (const OddLayout& layout : detail::odd_layouts(inputs[argument])) {
      Copies copies(stream);
      const View odd = copies.of(inputs[argument], layout);
      LayoutVariant variant{
          argument, concat(title_of("input", argument, odd), " ", layout.name, ": ", odd), {}, {}};
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        variant.inputs.push_back(i == argument ? odd : copies.of(inputs[i]));
        variant.dense.push_back(copies.of(variant.inputs.back()));
      }
      visit(variant);
    }
  }
}

std::vector<std::string> find_layout_dependence(const KernelUnderTest& kernel,
                                                const std::vector<View>& inputs,
                                                const KernelOutputs& outputs,
                                                const LayoutCheck& check) {
  const std::vector<View>& views = outputs.views;
  if (views.empty()) throw InvalidArgument("there is no output to compare");
  // From poison, an element that is skipped shows. From what the caller left there, so does a fault
  // in a kernel that adds to its output.
  Copies copies(check.stream);
  std::vector<View> poisoned;
  std::vector<View> originals;
  for (const View& output : views) {
    poisoned.push_back(copies.blank(output));
    originals.push_back(copies.of(output));
  }
  const auto reset_to = [&](const std::vector<View>& starts) {
    for (std::size_t i = 0; i < views.size(); ++i) assign(views[i], starts[i], check.stream);
  };
  const auto written = [&](const std::vector<View>& starts, const std::vector<View>& arguments) {
    reset_to(starts);
    kernel(arguments);
    std::vector<Bytes> all;
    all.reserve(views.size());
    for (const View& output : views) all.push_back(bytes_of(output, check.stream));
    return all;
  };

  std::vector<bool> has_any_result(views.size());
  const auto fault_from = [&](const std::vector<View>& starts,
                              const LayoutVariant& variant) -> std::string {
    const std::vector<Bytes> expected = written(starts, variant.dense);
    for (std::size_t i = 0; i < views.size(); ++i) {
      has_any_result[i] = has_any_result[i] || has_result(bytes_of(starts[i], check.stream),
                                                          expected[i], info(views[i].dtype()));
    }
    std::vector<Bytes> actual;
    try {
      actual = written(starts, variant.inputs);
    } catch (const Refusal&) {
      return check.allow_refusal ? "" : "is refused";
    }
    std::string fault;
    for (std::size_t i = 0; i < views.size() && fault.empty(); ++i) {
      const std::string of =
          views.size() > 1 ? concat(" of ", title_of("output", i, views[i])) : "";
      fault = difference(actual[i], expected[i], views[i], of);
    }
    return fault;
  };

  std::vector<std::string> lines;
  const auto try_variant = [&](const LayoutVariant& variant) {
    std::string fault = fault_from(poisoned, variant);
    if (fault.empty()) fault = fault_from(originals, variant);
    if (!fault.empty()) lines.push_back(concat(variant.description, ", ", fault));
    reset_to(originals);
  };
  for_each_layout(inputs, try_variant, check.stream);
  for (std::size_t i = 0; i < views.size() && lines.empty(); ++i) {
    if (has_any_result[i]) continue;
    throw InvalidArgument(concat("the kernel wrote nothing but NaN to ",
                                 title_of("output", i, views[i]), ", or has no input to vary"));
  }
  return lines;
}

}  // namespace strideguard::matchers

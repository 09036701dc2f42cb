#include <array>

#include <strideguard/detail/text.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

std::string pattern_text(const std::vector<Extent>& pattern) {
  std::string text;
  for (const Extent& extent : pattern) {
    text += concat(text.empty() ? "" : ", ", extent.size ? concat(*extent.size) : extent.name);
  }
  return concat("[", text, "]");
}

/// The size that a name got where it was first used.
struct Binding {
  std::int64_t size;
  std::size_t position;
};

[[gnu::cold, gnu::noinline]] void report_tensor(const Call& call, std::size_t position,
                                                const std::string& detail, Findings& findings) {
  const std::string pattern = pattern_text(*call.parameters[position].shape);
  findings.push_back(
      call.about(position, {.rule = Rule::shape,
                            .message = concat("the kernel needs shape ", pattern, detail, "."),
                            .fix = "pass a tensor of that shape"}));
}

[[gnu::cold, gnu::noinline]] void report_rank(const Call& call, std::size_t position,
                                              Findings& findings) {
  report_tensor(call, position, concat(", and this has rank ", call.tensor(position)->rank()),
                findings);
}

/// `first` is null for an extent that is a number.
[[gnu::cold, gnu::noinline]] void report_size(const Call& call, std::size_t position,
                                              const Extent& extent, const Binding* first,
                                              const std::int64_t* size, Findings& findings) {
  const std::string origin = first == nullptr ? ""
                                              : concat(", where ", extent.name, " is ", first->size,
                                                       " in ", call.name(first->position));
  const std::ptrdiff_t axis = size - call.tensor(position)->shape().begin();
  report_tensor(call, position, concat(origin, ", and axis ", axis, " has size ", *size), findings);
}

[[gnu::cold, gnu::noinline]] void report_scalar(const Call& call, std::size_t position,
                                                const Binding& first, Findings& findings) {
  findings.push_back(call.about(
      position,
      {.rule = Rule::shape,
       .message = concat("it is ", first.size, " in the shape of ", call.name(first.position), "."),
       .fix = concat("pass ", first.size)}));
}

}  // namespace

void check_shapes(const Call& call, Findings& findings) {
  std::array<Binding, Contract::max_shape_names> bindings;  // Not cleared: `bound` guards it.
  std::uint64_t bound = 0;
  const auto agrees = [&](int slot, std::int64_t size, std::size_t position) {
    if ((bound >> slot & 1) != 0) return bindings[slot].size == size;
    bindings[slot] = {size, position};
    bound |= std::uint64_t{1} << slot;
    return true;
  };

  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (parameter.slot >= 0) {
      const Argument& scalar = call.arguments[position];
      if (scalar.kind == Argument::Kind::integer &&
          !agrees(parameter.slot, scalar.integer, position)) {
        report_scalar(call, position, bindings[parameter.slot], findings);
      }
    }
    const View* view = parameter.shape ? call.tensor(position) : nullptr;
    if (view == nullptr) continue;

    const int unlisted = view->rank() - parameter.listed_axes;
    if (unlisted != 0 && (unlisted < 0 || !parameter.open_shape)) {
      report_rank(call, position, findings);
      continue;
    }
    const std::int64_t* size = view->shape().begin();
    for (const Extent& extent : *parameter.shape) {
      if (extent.slot >= 0) {
        if (!agrees(extent.slot, *size, position)) {
          report_size(call, position, extent, &bindings[extent.slot], size, findings);
        }
      } else if (!extent.size) {  // "..."
        size += unlisted;
        continue;
      } else if (*size != *extent.size) {
        report_size(call, position, extent, nullptr, size, findings);
      }
      ++size;
    }
  }
}

}  // namespace strideguard::detail

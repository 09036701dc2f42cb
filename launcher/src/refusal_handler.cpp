#include <exception>
#include <filesystem>
#include <utility>

#include <strideguard/detail/derived.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/refusal_handler.hpp>

#include "messages.hpp"

namespace strideguard {
namespace {

constinit detail::ProcessState<RefusalHandler> refusal_handler;

std::vector<View> named_tensors(const detail::Call& call) {
  std::vector<View> tensors;
  for (std::size_t position = 0; position < call.size(); ++position) {
    const View* view = call.tensor(position);
    if (view == nullptr) continue;
    const std::string& declared = call.parameters[position].name;
    const std::string& name = declared.empty() ? view->name() : declared;
    tensors.push_back(view->named(name.empty() ? detail::concat(position) : name));
  }
  return tensors;
}

/// An argument as `stride-audit --args` takes it. `@0` is the first tensor of a dump.
std::string word_for(const detail::Call& call, std::size_t position) {
  const auto tensor_at = [&](std::size_t place) {
    std::size_t before = 0;
    for (std::size_t each = 0; each < place; ++each) before += call.tensor(each) != nullptr ? 1 : 0;
    return call.tensor(place) != nullptr ? detail::concat("@", before) : "null";
  };
  const Parameter& parameter = call.parameters[position];
  const Argument& argument = call.arguments[position];
  if (parameter.is_tensor())
    return argument.kind == Argument::Kind::opaque ? "?" : tensor_at(position);
  const auto stride_word = [&](std::size_t tensor, int axis, std::int64_t scale) {
    return detail::concat(scale == 1 ? "" : detail::concat(scale, "*"), tensor_at(tensor),
                          ".stride(", axis, ")");
  };
  if (parameter.is_derived()) {
    const detail::Derived derived = detail::derive(call, position);
    if (!derived.has_value()) return "?";
    const bool is_plain_stride = parameter.role == Role::stride && parameter.scale > 0 &&
                                 derived.status == detail::Derived::Status::binding &&
                                 !derived.contradicts(argument);
    if (is_plain_stride) return stride_word(derived.source, parameter.axis, parameter.scale);
    return detail::concat(argument.kind == Argument::Kind::integer ? argument.integer
                                                                   : derived.value);
  }
  if (argument.stride_of >= 0 && call.tensor(argument.stride_of) != nullptr)
    return stride_word(argument.stride_of, argument.axis, argument.scale);
  if (argument.kind != Argument::Kind::integer && argument.kind != Argument::Kind::boolean)
    return "?";
  return parameter.role == Role::scalar ? detail::concat("scalar(", argument.integer, ")")
                                        : detail::concat(argument.integer);
}

}  // namespace

std::map<std::string, std::string> detail::audit_options(const Launch& launch) {
  const detail::Backend& backend = *launch.function.backend;
  const auto text_of = [](const Extents& sizes) {
    return detail::concat(sizes.x, ",", sizes.y, ",", sizes.z);
  };
  std::vector<std::string> words;
  std::string listed;
  for (std::size_t position = 0; position < launch.call.size(); ++position)
    listed += detail::concat(position > 0 ? "," : "",
                             words.emplace_back(word_for(launch.call, position)));
  std::map<std::string, std::string> options{
      {"grid", text_of(launch.config.grid)},
      {"block", text_of(launch.config.block)},
      {"args", backend.code() != nullptr ? backend.code()->arguments_text(words) : listed}};
  // The arguments of a function that packs are not the kernel's.
  if (backend.packing() != nullptr || backend.code_serial(launch.function, launch.device) == 0)
    return options;
  const detail::CodeSource source = backend.code_source(launch.function, launch.device);
  std::error_code ignored;
  options["symbol"] = source.symbol;
  options["file"] = std::filesystem::canonical(source.file, ignored).string();
  return options;
}

void set_refusal_handler(RefusalHandler handler) { refusal_handler->swap(handler); }

std::string detail::tell_refusal_handler(const Launch& launch, const Decision& decision) {
  thread_local bool is_handling = false;  // Its own launches may be refused too.
  const RefusalHandler handler = *refusal_handler.locked().value;
  if (!handler || std::exchange(is_handling, true)) return {};
  std::string remark;
  try {
    remark = handler({kernel_name(launch.function), named_tensors(launch.call), decision.findings,
                      launch.device, launch.config.stream, decision.circumstances.is_capturing,
                      audit_options(launch)});
  } catch (const std::exception& error) {
    remark = concat("the refusal handler failed: ", error.what());
  } catch (...) {
    remark = "the refusal handler failed";
  }
  is_handling = false;
  return remark;
}

}  // namespace strideguard

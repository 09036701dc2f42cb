#include <exception>
#include <utility>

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

}  // namespace

void set_refusal_handler(RefusalHandler handler) { refusal_handler->swap(handler); }

std::string detail::tell_refusal_handler(const Launch& launch, const Decision& decision) {
  thread_local bool is_handling = false;  // Its own launches may be refused too.
  const RefusalHandler handler = *refusal_handler.locked().value;
  if (!handler || std::exchange(is_handling, true)) return {};
  std::string remark;
  try {
    remark = handler({kernel_name(launch.function), named_tensors(launch.call), decision.findings,
                      launch.device, launch.config.stream, decision.circumstances.is_capturing});
  } catch (const std::exception& error) {
    remark = concat("the refusal handler failed: ", error.what());
  } catch (...) {
    remark = "the refusal handler failed";
  }
  is_handling = false;
  return remark;
}

}  // namespace strideguard

#include <exception>
#include <mutex>
#include <utility>

#include <strideguard/detail/text.hpp>
#include <strideguard/refusal_handler.hpp>

#include "messages.hpp"

namespace strideguard {
namespace {

struct HandlerState {
  std::mutex mutex;
  RefusalHandler handler;
};

HandlerState& state() {
  // Never destroyed: static destructors may still launch.
  static HandlerState& state = *new HandlerState;
  return state;
}

RefusalHandler current_handler() {
  const std::scoped_lock lock(state().mutex);
  return state().handler;
}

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

void set_refusal_handler(RefusalHandler handler) {
  const std::scoped_lock lock(state().mutex);
  std::swap(state().handler, handler);
}

std::string detail::tell_refusal_handler(const Function& function, Stream stream,
                                         const FaultyCall& faulty,
                                         std::span<const Finding> findings) {
  thread_local bool is_handling = false;  // Its own launches may be refused too.
  const RefusalHandler handler = current_handler();
  if (!handler || std::exchange(is_handling, true)) return {};
  std::string remark;
  try {
    remark = handler({kernel_name(function), named_tensors(faulty.call), findings, faulty.device,
                      stream, faulty.capturing});
  } catch (const std::exception& error) {
    remark = concat("the refusal handler failed: ", error.what());
  } catch (...) {
    remark = "the refusal handler failed";
  }
  is_handling = false;
  return remark;
}

}  // namespace strideguard

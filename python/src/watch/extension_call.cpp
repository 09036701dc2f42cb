#include "extension_call.hpp"

#include <algorithm>
#include <utility>

#include <strideguard/overlap.hpp>

namespace strideguard::python {
namespace {

thread_local ExtensionCall* innermost_call = nullptr;

/// A TensorImpl, which is all that an at::Tensor holds.
const void* impl_of(const void* tensor) { return *static_cast<const void* const*>(tensor); }

}  // namespace

ExtensionCall::ExtensionCall(bool can_be_repeated)
    : may_repeat(can_be_repeated), outer_(std::exchange(innermost_call, this)) {
  known_.reserve(usual_count);
}

ExtensionCall::~ExtensionCall() {
  if (is_real_) innermost_call = outer_;
}

ExtensionCall& ExtensionCall::current() {
  if (innermost_call != nullptr) return *innermost_call;
  thread_local const std::unique_ptr<ExtensionCall> outside(new ExtensionCall);
  return *outside;
}

void ExtensionCall::add_argument(const void* tensor, std::string_view name) {
  Known& known = known_.emplace_back();
  known.argument = tensor;
  known.name = name;
  ++argument_count_;
}

void ExtensionCall::note_address_taken(const void* tensor) {
  for (Known& each : std::span(known_).first(argument_count_)) {
    if (impl_of(each.argument) != impl_of(tensor)) continue;
    each.claim = Claim::latest;
    return;
  }
  note_temporary(tensor, Claim::latest);
}

void ExtensionCall::note_made(const void* tensor) {
  if (is_real_) note_temporary(tensor, Claim::earlier);
}

void ExtensionCall::note_temporary(const void* tensor, Claim claim) {
  if (known_.size() == argument_count_ + max_temporaries) known_.resize(argument_count_);
  Known& known = known_.emplace_back();
  known.claim = claim;
  read_view(tensor, known.view);
  if (!known.view) return known_.pop_back();
  if (claim == Claim::latest) return;
  // A new tensor's memory is no longer that of any tensor before it.
  const View made = *known.view;
  known_.pop_back();
  std::erase_if(known_, [&](const Known& each) {
    return each.argument == nullptr && each.view->data() == made.data();
  });
  // It may be freed unseen, so it is kept only if a verdict on another tensor needs its order.
  if (!made.is_contiguous()) known_.push_back({.claim = claim, .view = made});
}

detail::TensorsAtHand::Match ExtensionCall::at(std::uintptr_t address) {
  // An argument is read at each launch, since the function may have resized it.
  if (!std::exchange(are_arguments_read_, true)) {
    for (Known& each : std::span(known_).first(argument_count_))
      read_view(each.argument, each.view);
  }
  const Known* best = nullptr;
  std::string_view name;
  bool is_ambiguous = false;
  for (const Known& each : known_) {
    if (address == 0 || !each.view || each.view->address() != address) continue;
    if (name.empty()) name = each.name;
    if (best == nullptr || each.claim > best->claim) {
      best = &each;
      is_ambiguous = false;
    } else if (each.claim == best->claim && !same_elements(*each.view, *best->view)) {
      is_ambiguous = true;
    }
  }
  if (best == nullptr || is_ambiguous) return {};
  return {&*best->view, best->name.empty() ? name : best->name};
}

void ExtensionCall::end_launch() {
  are_arguments_read_ = false;
  std::erase_if(known_, [&](const Known& each) {
    return each.argument == nullptr && (!is_real_ || each.view->is_contiguous());
  });
  for (Known& each : known_) each.claim = std::min(each.claim, Claim::earlier);
}

}  // namespace strideguard::python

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

[[gnu::hot]] ExtensionCall::ExtensionCall(bool can_be_repeated)
    : may_repeat(can_be_repeated), outer_(std::exchange(innermost_call, this)) {
  known_.reserve(usual_count);
}

[[gnu::hot]] ExtensionCall::~ExtensionCall() {
  if (is_real_) innermost_call = outer_;
}

[[gnu::hot]] ExtensionCall& ExtensionCall::current() {
  return innermost_call != nullptr ? *innermost_call : per_thread<ExtensionCall>();
}

[[gnu::hot]] void ExtensionCall::add_argument(const void* tensor, std::string_view name) {
  known_.emplace_back(tensor, name, Claim::argument);
  ++argument_count_;
}

[[gnu::hot]] void ExtensionCall::note_address_taken(const void* tensor) {
  for (Known& each : std::span(known_).first(argument_count_)) {
    if (impl_of(each.argument) != impl_of(tensor)) continue;
    each.claim = Claim::latest;
    return;
  }
  add_temporary(tensor, Claim::latest);
}

void ExtensionCall::note_made(const void* tensor) {
  std::optional<View> made;
  if (is_real_) read_view(tensor, made);
  if (!made) return;
  read_arguments();
  are_arguments_read_ = false;
  const Known* argument = argument_at(made->data());
  if (argument != nullptr && same_elements(*argument->view, *made)) return;
  // It takes the place of whatever was made there before.
  std::erase_if(known_, [&](const Known& each) {
    return each.claim == Claim::made && each.view->data() == made->data();
  });
  // Memory of its own may be freed unseen. So it is kept only if its order may matter.
  if (argument != nullptr || !made->is_contiguous()) add_temporary(tensor, Claim::made);
}

[[gnu::noinline]] void ExtensionCall::add_temporary(const void* tensor, Claim claim) {
  if (known_.size() == argument_count_ + max_temporaries)
    known_.erase(known_.end() - max_temporaries, known_.end());
  Known& known = known_.emplace_back(nullptr, std::string_view(), claim);
  read_view(tensor, known.view);
  if (!known.view) known_.pop_back();
}

/// An argument is read at each launch, since the function may have resized it.
void ExtensionCall::read_arguments() {
  if (std::exchange(are_arguments_read_, true)) return;
  for (Known& each : std::span(known_).first(argument_count_)) read_view(each.argument, each.view);
}

const ExtensionCall::Known* ExtensionCall::argument_at(const void* address) const {
  for (const Known& each : std::span(known_).first(argument_count_)) {
    if (each.view && each.view->data() == address) return &each;
  }
  return nullptr;
}

detail::TensorsAtHand::Match ExtensionCall::at(std::uintptr_t address) {
  read_arguments();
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
  // The function has made a view of an argument, and may have taken the address of either.
  const Known* argument = best->claim == Claim::made ? argument_at(best->view->data()) : nullptr;
  if (argument != nullptr && argument->view->is_contiguous() != best->view->is_contiguous())
    return {};
  return {&*best->view, best->name.empty() ? name : best->name};
}

[[gnu::hot, gnu::flatten]] bool ExtensionCall::add_to(LaunchKey& key) const {
  key.add(known_.size());
  for (const Known& each : known_) {
    key.add(each.claim);
    if (each.argument == nullptr) {
      if (!key.add_tensor(*each.view)) return false;
    } else if (const std::optional<TorchTensor> tensor = read_at_tensor(each.argument)) {
      if (!key.add_tensor(*tensor)) return false;
    } else {
      key.add(-1);
    }
  }
  return true;
}

[[gnu::noinline]] void ExtensionCall::forget_temporaries() {
  std::erase_if(known_, [&](const Known& each) {
    return each.argument == nullptr &&
           (!is_real_ || (each.claim != Claim::made && each.view->is_contiguous()));
  });
}

[[gnu::hot]] void ExtensionCall::end_launch() {
  are_arguments_read_ = false;
  if (known_.size() > argument_count_) forget_temporaries();
  for (Known& each : known_) each.claim = std::min(each.claim, Claim::earlier);
}

}  // namespace strideguard::python

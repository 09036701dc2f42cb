#include <algorithm>
#include <set>

#include <strideguard/contract.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard {
namespace {

/// Calls visit(slot) with each slot that a parameter has for a name in a shape.
template <class MaybeConstParameter, class Visit>
void for_each_size_slot(MaybeConstParameter& parameter, const Visit& visit) {
  visit(parameter.slot);
  if (!parameter.shape) return;
  for (auto& extent : *parameter.shape) {
    for (auto& step : extent.expression.steps) visit(step.slot);
  }
}

/// Slots that only lists use are repeated for each index; the others are common to all.
class Slots {
 public:
  void note(int slot, bool in_list) {
    count_ = std::max(count_, slot + 1);
    if (!in_list) common_.insert(slot);
  }
  int at(int slot, std::size_t index) const {
    return slot < 0 || common_.contains(slot) ? slot : slot + count_ * static_cast<int>(index);
  }

 private:
  int count_ = 0;
  std::set<int> common_;
};

class Expansion {
 public:
  Expansion(std::span<const Parameter> parameters, std::size_t length)
      : parameters_(parameters), length_(length) {
    std::size_t next = 0;
    for (const Parameter& parameter : parameters) {
      first_.push_back(next);
      next += copies_of(parameter);
      for_each_size_slot(parameter, [&](int slot) { sizes_.note(slot, parameter.list); });
      ellipses_.note(parameter.ellipsis_slot, parameter.list);
      dtypes_.note(parameter.dtype_slot, parameter.list);
    }
  }

  std::vector<Parameter> expand() const {
    std::vector<Parameter> expanded;
    for (const Parameter& parameter : parameters_) {
      for (std::size_t index = 0; index < copies_of(parameter); ++index) {
        Parameter& member = expanded.emplace_back(parameter);
        member.list = false;
        if (parameter.list) member.name = detail::concat(parameter.name, ".", index);
        for_each_size_slot(member, [&](int& slot) { slot = sizes_.at(slot, index); });
        member.ellipsis_slot = ellipses_.at(parameter.ellipsis_slot, index);
        member.shape_sources = moved(parameter.shape_sources, parameter.list, index);
        member.dtype_slot = dtypes_.at(parameter.dtype_slot, index);
        member.sources = moved(parameter.sources, parameter.list, index);
        member.aliases = moved(parameter.aliases, parameter.list, index);
      }
    }
    return expanded;
  }

 private:
  std::size_t copies_of(const Parameter& parameter) const { return parameter.list ? length_ : 1; }

  /// A member that names a list means its own index there; anything else means the whole list.
  std::vector<std::size_t> moved(const std::vector<std::size_t>& positions, bool from_list,
                                 std::size_t index) const {
    std::vector<std::size_t> result;
    for (const std::size_t position : positions) {
      if (from_list) {
        result.push_back(first_[position] + (parameters_[position].list ? index : 0));
        continue;
      }
      for (std::size_t i = 0; i < copies_of(parameters_[position]); ++i) {
        result.push_back(first_[position] + i);
      }
    }
    return result;
  }

  std::span<const Parameter> parameters_;
  std::size_t length_;
  std::vector<std::size_t> first_;
  Slots sizes_;
  Slots ellipses_;
  Slots dtypes_;
};

}  // namespace

Contract Contract::with_lists_of(std::size_t length) const {
  return {Resolved{}, kernel_, Expansion(parameters_, length).expand()};
}

}  // namespace strideguard

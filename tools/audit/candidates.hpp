#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include <strideguard/contract.hpp>
#include <strideguard/detail/text.hpp>

#include "audit.hpp"

// Dumped tensors as the arguments of a launch.

namespace strideguard::audit {

/// The tensors of some files, by the names that a contract would have for them.
class Candidates {
 public:
  struct Candidate {
    const Dump* dump;
    TensorReport* report;
  };

  explicit Candidates(std::span<AuditedFile* const> files) {
    for (AuditedFile* file : files) {
      for (TensorReport& report : file->report.tensors) {
        add(argument_name(file->report, report.tensor), {&file->dump, &report});
      }
    }
  }

  const Candidate* find(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (repeated_.contains(name)) {
      throw InvalidArgument(detail::concat("one launch has two tensors named ",
                                           detail::excerpt(name), "; audit them apart"));
    }
    return found == by_name_.end() ? nullptr : &found->second;
  }

  const std::vector<std::string>& names() const { return order_; }

  /// That of the longest list, so that what the others lack is reported.
  std::size_t list_length(const Contract& contract) const {
    std::size_t length = 0;
    for (const Parameter& parameter : contract.parameters()) {
      while (parameter.list && find(detail::concat(parameter.name, ".", length)) != nullptr)
        ++length;
    }
    if (length > max_list_members) {
      throw InvalidArgument(
          detail::concat("a list can have at most ", max_list_members, " members"));
    }
    return length;
  }

  /// The names that the contract has no use for; of very many, the first.
  std::vector<std::string_view> unused(const Contract& contract) const {
    constexpr std::size_t most = 256;
    std::set<std::string_view> used;
    for (const Parameter& parameter : contract.parameters()) used.insert(parameter.name);
    std::vector<std::string_view> names;
    for (const std::string& name : order_) {
      if (!used.contains(name) && names.size() < most) names.push_back(name);
    }
    return names;
  }

  /// A saved tuple, and bare tensors in files of other names, go in the order of the parameters.
  void rename_by_position(const Contract& contract) {
    std::vector<std::string> wanted;
    for (const Parameter& parameter : contract.parameters()) {
      if (find(parameter.name) != nullptr) return;
      if (parameter.is_tensor()) wanted.push_back(parameter.name);
    }
    const auto is_nameless = [](const auto& entry) {
      return entry.second.report->tensor.name.find_first_not_of("0123456789") == std::string::npos;
    };
    if (!repeated_.empty() || order_.size() != wanted.size() ||
        !std::ranges::all_of(by_name_, is_nameless))
      return;
    const auto before = std::exchange(by_name_, {});
    const std::vector<std::string> given = std::exchange(order_, {});
    for (std::size_t i = 0; i < wanted.size(); ++i) add(wanted[i], before.at(given[i]));
  }

 private:
  static constexpr std::size_t max_list_members = 4096;

  void add(const std::string& name, Candidate candidate) {
    if (by_name_.emplace(name, candidate).second) {
      order_.push_back(name);
    } else {
      repeated_.insert(name);
    }
  }

  std::map<std::string, Candidate> by_name_;
  std::vector<std::string> order_;
  std::set<std::string> repeated_;
};

/// Gives each storage an address of its own, so that only views of one storage can overlap.
class AddressSpace {
 public:
  using Candidate = Candidates::Candidate;

  /// Makes room for a launch's arguments, apart from those that are null or have no strides.
  explicit AddressSpace(std::span<const Candidate* const> tensors) {
    for (const Candidate* tensor : tensors) {
      if (tensor == nullptr || !tensor->report->tensor.strides) continue;
      const View view = paper_view(*tensor->dump, tensor->report->tensor, 0);
      const std::int64_t offset = tensor->report->tensor.offset * view.element_size();
      Region& region = regions_[key_of(*tensor)];
      region.below = std::max(region.below, -(offset + view.byte_range().begin));
      region.above = std::max(region.above, offset + view.byte_range().end);
    }
  }

  View place(const Candidate& tensor) {
    Region& region = regions_.at(key_of(tensor));
    if (region.start == 0) {
      // An odd multiple of 256, since a file promises no more alignment than that.
      constexpr std::uintptr_t promised = 256;
      region.start = ((next_ + region.below + 2 * promised) & ~(2 * promised - 1)) + promised;
      const std::uintptr_t end = region.start + region.above;
      if (end < next_) throw InvalidArgument("its storages span 2^64 bytes or more");
      next_ = end;
    }
    return paper_view(*tensor.dump, tensor.report->tensor, region.start);
  }

 private:
  struct Region {
    std::int64_t below = 0;
    std::int64_t above = 0;
    std::uintptr_t start = 0;
  };

  static const void* key_of(const Candidate& tensor) {
    const std::optional<std::size_t>& storage = tensor.report->tensor.storage;
    if (!storage) return tensor.report;
    return &tensor.dump->storages[*storage];
  }

  std::map<const void*, Region> regions_;
  std::uintptr_t next_ = 0;
};

}  // namespace strideguard::audit

#include "launch.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include <strideguard/detail/text.hpp>
#include <strideguard/validate.hpp>

namespace strideguard::audit {
namespace {

using detail::concat;
using detail::excerpt;

template <class Number>
std::optional<Argument> number_as(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional<Argument>(number) : std::nullopt;
}

std::optional<Argument> parse_number(std::string_view text) {
  if (text == "true" || text == "false") return Argument(text == "true");
  for (const auto parse : {number_as<std::int64_t>, number_as<std::uint64_t>, number_as<double>}) {
    if (const std::optional<Argument> number = parse(text)) return number;
  }
  return std::nullopt;
}

/// The tensors of some files, by the names that a contract would have for them.
class Candidates {
 public:
  struct Candidate {
    const Dump* dump;
    TensorReport* report;
  };

  Candidates(std::span<AuditedFile* const> files, const Contract& contract) {
    for (AuditedFile* file : files) {
      for (TensorReport& report : file->report.tensors) {
        add(argument_name(file->report, report.tensor), {&file->dump, &report});
      }
    }
    if (!contract.has_lists()) rename_by_position(contract);
  }

  const Candidate* find(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (repeated_.contains(name)) {
      throw InvalidArgument(
          concat("one launch has two tensors named ", excerpt(name), "; audit them apart"));
    }
    return found == by_name_.end() ? nullptr : &found->second;
  }

  /// That of the longest list, so that what the others lack is reported.
  std::size_t list_length(const Contract& contract) const {
    std::size_t length = 0;
    for (const Parameter& parameter : contract.parameters()) {
      while (parameter.list && find(concat(parameter.name, ".", length)) != nullptr) ++length;
    }
    if (length > most_list_members) {
      throw InvalidArgument(concat("a list can have at most ", most_list_members, " members"));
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

 private:
  static constexpr std::size_t most_list_members = 4096;

  void add(const std::string& name, Candidate candidate) {
    if (by_name_.emplace(name, candidate).second) {
      order_.push_back(name);
    } else {
      repeated_.insert(name);
    }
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

  std::map<std::string, Candidate> by_name_;
  std::vector<std::string> order_;
  std::set<std::string> repeated_;
};

/// Gives each storage an address of its own, so that only views of one storage can overlap.
class AddressSpace {
 public:
  using Candidate = Candidates::Candidate;

  /// Every tensor is announced before any is placed.
  void announce(const Candidate& tensor) {
    const View view = paper_view(*tensor.dump, tensor.report->tensor, 0);
    const std::int64_t offset = tensor.report->tensor.offset * view.element_size();
    Region& region = regions_[key_of(tensor)];
    region.below = std::max(region.below, -(offset + view.byte_range().begin));
    region.above = std::max(region.above, offset + view.byte_range().end);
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

}  // namespace

Scalars parse_scalars(std::span<const std::string> assignments, const Contract& contract) {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : contract.parameters()) {
    if (!parameter.is_tensor() && !parameter.list) names.push_back(parameter.name);
  }
  Scalars scalars;
  for (const std::string_view assignment : assignments) {
    const auto wrong = [&](const auto&... words) {
      return InvalidArgument(concat("--scalar ", excerpt(assignment), ": ", words...));
    };
    const std::size_t equals = assignment.rfind('=');
    if (equals == std::string_view::npos) throw wrong("write NAME=VALUE");
    const std::string_view name = assignment.substr(0, equals);
    if (std::ranges::count(names, name) == 0) {
      throw wrong("the contract has no such scalar", detail::did_you_mean(name, names));
    }
    const std::optional<Argument> value = parse_number(assignment.substr(equals + 1));
    if (!value) throw wrong("the value must be a number, true or false");
    const Parameter& parameter = *std::ranges::find(contract.parameters(), name, &Parameter::name);
    if ((parameter.is_derived() || parameter.slot >= 0) && value->kind != Argument::Kind::integer) {
      throw wrong("a stride or size must be an integer");
    }
    scalars[std::string(name)] = *value;
  }
  return scalars;
}

std::vector<Finding> hold_to_contract(std::span<AuditedFile* const> files, const Contract& declared,
                                      const Scalars& scalars) {
  const Candidates candidates(files, declared);
  const Contract contract = declared.with_lists_of(candidates.list_length(declared));
  const std::span<const Parameter> parameters = contract.parameters();

  std::vector<const Candidates::Candidate*> given(parameters.size());
  const auto is_strided = [&](std::size_t i) {
    return given[i] != nullptr && given[i]->report->tensor.strides;
  };
  AddressSpace space;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].is_tensor()) given[i] = candidates.find(parameters[i].name);
    if (is_strided(i)) space.announce(*given[i]);
  }
  std::vector<std::optional<View>> views(parameters.size());
  std::vector<Argument> arguments(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (is_strided(i)) {
      arguments[i] = views[i].emplace(space.place(*given[i]));
    } else if (given[i] != nullptr) {
      const DumpTensor& tensor = given[i]->report->tensor;
      add_finding(*given[i]->report,
                  {.rule = Rule::layout,
                   .message = concat("it is ", tensor.kind, ", and the kernel needs strides."),
                   .fix = "pass a dense tensor"});
    } else if (const auto value = scalars.find(parameters[i].name);
               value != scalars.end() && !parameters[i].is_tensor()) {
      arguments[i] = value->second;
    }
  }

  const std::vector<std::string_view> unused = candidates.unused(contract);
  std::vector<Finding> others;
  for (Finding& finding : validate(contract, arguments, Device::host())) {
    const std::size_t position = *finding.argument;
    if (is_strided(position)) {
      add_finding(*given[position]->report, std::move(finding));
    } else if (given[position] == nullptr) {
      if (finding.rule == Rule::null) {
        const std::string hint = detail::did_you_mean(finding.name, unused);
        finding.message =
            concat("there is no tensor ", excerpt(finding.name), hint.empty() ? "." : hint);
        finding.fix = "save it under that name, or mark it optional";
      }
      others.push_back(std::move(finding));
    }
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].is_tensor() || !parameters[i].optional || given[i] != nullptr) continue;
    const std::string& name = parameters[i].name;
    const auto near = std::ranges::find_if(unused, [&](std::string_view other) {
      return 4 * detail::edit_distance(name, other) <= name.size();
    });
    if (near == unused.end()) continue;
    others.push_back(
        {.rule = Rule::null,
         .severity = Severity::note,
         .message = concat("it is absent, and the contract has no use for ", excerpt(*near), "."),
         .fix = "if the two are one, rename either",
         .name = name});
  }
  return others;
}

}  // namespace strideguard::audit

#pragma once

#include <tuple>
#include <unordered_map>

#include <strideguard/contract.hpp>
#include <strideguard/ir/judge.hpp>

#include "arguments.hpp"

namespace strideguard::python {

/// Judges the launches of one compiled Triton kernel, and remembers how they came out.
/// `named` is a dict of a launch's values.
class Judge {
 public:
  /// A parameter's label, the name of its value, and the way to it through tuples.
  using Place = std::tuple<std::string, nb::object, std::vector<std::size_t>>;

  Judge(const std::string& text, std::vector<Place> places, std::vector<std::int64_t> constants,
        nb::object describe);

  /// Whether the launch was seen before, and nobody need hear of it again. If so, it is counted.
  bool is_settled(nb::handle named, nb::handle grid, const Arguments* screened);
  /// Whether no tensor that this kernel writes overlaps itself or another.
  bool suits_roles(nb::handle named, const Arguments& screened);

  nb::tuple rule(nb::handle named, nb::handle grid);
  nb::list other_errors(nb::handle named, nb::handle grid) const;
  void settle(nb::handle named, nb::handle grid);
  nb::tuple plan(nb::handle named, nb::handle grid, const std::vector<std::string>& waived) const;
  void forget();

  std::array<std::int64_t, 4> launches() const { return launches_; }
  std::size_t remembered() const { return outcomes_.size(); }
  std::optional<std::string_view> blind_spot() const;

 private:
  using Key = std::vector<std::int64_t>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const;
  };
  struct Outcome {
    ir::Judgement judgement;
    nb::dict memo{};
    bool is_settled = false;
  };

  static constexpr std::size_t max_outcomes = 4096;

  PyObject* value_at(std::size_t position, nb::handle named) const;
  bool borrow(nb::handle named, const Arguments& screened);
  ir::Launch read(nb::handle named, nb::handle grid, Arguments& arguments) const;
  ir::Launch launch_of(nb::handle grid, std::span<const Argument> arguments) const;
  std::vector<Finding> errors_of(std::span<const Argument> launched, const Arguments& all) const;
  bool counts_as_settled(const ir::Launch& launch);
  const Key& key_of(const ir::Launch& launch);
  Outcome& outcome_of(const ir::Launch& launch);

  ir::Summary summary_;
  std::optional<Contract> roles_;
  std::vector<std::string> labels_;
  std::vector<Place> places_;
  std::vector<std::int64_t> constants_;
  nb::object describe_;
  std::unordered_map<Key, Outcome, KeyHash> outcomes_;
  const std::pair<const Key, Outcome>* latest_ = nullptr;
  std::array<std::int64_t, 4> launches_{};
  // Room that each launch uses again.
  Key key_;
  std::vector<Argument> borrowed_;
};

}  // namespace strideguard::python

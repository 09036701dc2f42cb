#pragma once

#include <memory>
#include <string>
#include <vector>

#include <strideguard/detail/inferred.hpp>
#include <strideguard/detail/key.hpp>

#include "arguments.hpp"
#include "caller.hpp"
#include "watch/journal.hpp"

// What a guard learns of its kernel from Python, kept so that a later launch need not ask again.

namespace strideguard::python {

/// What calls have in common whose values are of the same kinds: tensor, integer, tuple and so on.
struct Form {
  struct Leaf {
    int parameter;     ///< Of the Python function.
    bool is_whole;     ///< It is the very argument, and no part of a tuple or a wrapper.
    bool is_constant;  ///< The kernel is compiled for its value.
  };

  /// Every tensor whose role is not declared counts as written.
  std::shared_ptr<const Contract> contract;
  nb::tuple names;
  std::vector<Leaf> leaves;
  nb::object device;  ///< A number, a function that gives it, or None for where the tensors are.
};

/// What calls have in common that run the same compiled code. Each part is asked for when needed.
struct Specialisation {
  std::shared_ptr<const Contract> with_roles;
  std::optional<std::shared_ptr<const detail::InferredCode>> code;  ///< Null if it cannot be read.
  std::uintptr_t compiled = 0;  ///< The id() of what running the kernel should return, or 0.
  const Row* row = nullptr;     ///< Where the journal counts the launches of the code.
};

/// The origins of the arguments from one call site, and for which of its launches they hold.
struct KnownOrigins {
  /// The numbers are those of origins.resolve.Lasts.
  enum class Lasts : std::uint8_t { once, while_contiguous, always };

  std::shared_ptr<const detail::Origins> origins;
  Lasts lasts = Lasts::once;
  /// For origins that depend on the callers of the launching function, their code.
  nb::object callers;
  /// The position of each argument that may be the launching function's copy of a parameter, and
  /// the origins.copies.OwnCopy that describes it.
  std::vector<std::pair<std::size_t, nb::object>> own_copies{};
};

struct DirectEntry;

/// A kernel's parameters, and the forms and specialisations of its calls so far.
struct Signature {
  /// The value of a parameter in a call, or its default.
  nb::object value_of(std::size_t parameter, const nb::tuple& args, const nb::dict& kwargs) const;
  /// Adds the call's values to `arguments`. Null if one of them is traced, and so has no memory.
  std::shared_ptr<const Form> bind(nb::handle source, const nb::tuple& args, const nb::dict& kwargs,
                                   Arguments& arguments);
  std::shared_ptr<Specialisation> specialise(nb::handle source, const Form& form,
                                             const nb::dict& kwargs, Arguments& arguments);
  std::shared_ptr<const KnownOrigins> origins(nb::handle source, const Form& form,
                                              const Caller& caller, const nb::tuple& args,
                                              const nb::dict& kwargs, Arguments& arguments);

  std::string kernel;
  std::uintptr_t identity;
  nb::tuple names;
  nb::tuple defaults;
  nb::dict is_constant;  ///< By name, for each parameter.
  std::optional<std::size_t> variadic;
  nb::object describe;
  bool is_torch;       ///< Its copies are PyTorch's tensors.
  bool infers;         ///< Its launches are judged by their code.
  bool forecasts;      ///< Autotuners or heuristics add to the call on its way to the kernel.
  bool has_tuples;     ///< A tuple of strides or sizes is declared, which the caller may leave out.
  bool shows_tensors;  ///< Heuristics or hooks see the tensors on their way to the kernel.
  bool has_hooks;      ///< Some of those are hooks of the user's, which may write the tensors.

  detail::Cache<const Form, 1024> forms{};
  detail::Cache<Specialisation, 4096> specialisations{};
  detail::Cache<const KnownOrigins, 1024> known_origins{};
  detail::Cache<const DirectEntry, 4096> direct_entries{};
};

}  // namespace strideguard::python

#include "seen_launch.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>

#include "../interpreter.hpp"
#include "driver.hpp"
#include "extension_call.hpp"
#include "imports.hpp"
#include "observer.hpp"
#include "per_thread.hpp"

namespace strideguard::python {
namespace {

using detail::ForeignKernel;
using Doubt = ForeignKernel::Doubt;

/// One kernel of one library. It is never destroyed, since another thread may be launching it.
struct SeenKernel {
  std::string symbol;
  std::string name;
  std::string library;
  std::optional<std::vector<std::int64_t>> parameter_bytes;
  bool calls_torch = false;
  std::string why_unjudged{};  ///< If it has no `code`.
  std::optional<ForeignKernel> code{};

  std::mutex mutex{};
  std::array<std::optional<Row>, 4> rows{};  ///< By Doubt.

  const Row& row_for(Doubt doubt) {
    std::optional<Row>& row = rows[static_cast<std::size_t>(doubt)];
    if (row) return *row;
    const std::string reason = code ? code->text_of(doubt) : why_unjudged;
    const bool is_judged = doubt == Doubt::none || doubt == Doubt::other_architecture;
    row.emplace(name, PythonLine{library}, is_judged ? "" : reason);
    if (doubt == Doubt::other_architecture) row->note(detail::concat("undecided: ", reason, "."));
    return *row;
  }
};

struct Seen {
  Waivers waivers;
  std::set<std::string> torch_libraries;
  std::set<std::string> launching_libraries;
  /// A module that is loaded again gives new handles to the same kernels.
  std::map<std::pair<std::string, std::string>, SeenKernel*> by_symbol;
};

constinit detail::ProcessState<Seen> seen;
constinit std::atomic<bool> has_policy = false;

bool matches(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

SeenKernel* make_kernel(const KernelFacts& facts, const std::string& library) {
  auto* kernel = new SeenKernel{facts.symbol, ForeignKernel::name_of(facts.symbol), library,
                                facts.parameter_bytes, seen->torch_libraries.contains(library)};
  // These take their strides in forms that the judge cannot follow.
  if (kernel->name.starts_with("at::native::") || kernel->name.starts_with("strideguard::")) {
    kernel->why_unjudged = "it is a template of PyTorch's or of strideguard's";
  } else if (!facts.parameter_bytes) {
    kernel->why_unjudged = "the driver does not describe its parameters";
  } else {
    const auto is_waived = [kernel](const std::string& argument) {
      const auto all = seen.locked();
      return std::ranges::any_of(all->waivers, [&](const auto& waiver) {
        return matches(waiver.first, kernel->name) && matches(waiver.second, argument);
      });
    };
    kernel->code.emplace(kernel->name,
                         detail::CodeSource{facts.symbol, facts.architecture, nullptr, library},
                         *facts.parameter_bytes, is_waived);
  }
  return kernel;
}

[[gnu::noinline]] SeenKernel* learn_kernel(const SeenLaunch& launch) {
  const KernelFacts facts = facts_of_kernel(launch.kernel, launch.runtime);
  const std::string of_stub = library_at(launch.kernel);
  const std::string library = of_stub.empty() ? library_at(launch.from) : of_stub;
  SeenKernel* kernel = seen->by_symbol[{library, facts.symbol}];
  if (kernel == nullptr || kernel->parameter_bytes != facts.parameter_bytes)
    kernel = make_kernel(facts, library);
  const auto all = seen.locked();
  all->launching_libraries.insert(library);
  return all->by_symbol[{library, facts.symbol}] = kernel;
}

/// What one thread knows of a kernel, so that a launch like a passed one takes no lock.
struct KnownKernel {
  SeenKernel* seen = nullptr;
  std::span<const ForeignKernel::Input> inputs;  ///< It is empty until the PTX has been read.
  PassedLaunches passed;
};

struct KnownKernels {
  std::unordered_map<const void*, KnownKernel> by_handle;
  std::pair<const void* const, KnownKernel>* latest = nullptr;
};

KnownKernel& kernel_of(const SeenLaunch& launch) {
  auto& [by_handle, latest] = per_thread<KnownKernels>();
  if (latest == nullptr || latest->first != launch.kernel)
    latest = &*by_handle.try_emplace(launch.kernel).first;
  KnownKernel& known = latest->second;
  // A module of the driver's may be unloaded, and its handles given to other kernels.
  if (known.seen == nullptr ||
      (launch.runtime == nullptr && symbol_of_kernel(launch.kernel) != known.seen->symbol)) {
    known.seen = learn_kernel(launch);
    known.inputs = {};
    known.passed.clear();
  }
  return known;
}

bool can_copies_mend(const Finding& finding) {
  return finding.repairable && finding.rule != Rule::self_overlap && finding.rule != Rule::aliasing;
}

/// A launch that has been judged.
struct Judgement {
  ForeignKernel::Judged judged{.doubt = Doubt::no_tensors};
  const Row* row = nullptr;
};

/// The kernel's mutex must be held.
Judgement judge(const SeenLaunch& launch, SeenKernel& kernel, ExtensionCall& call,
                const ForeignKernel::Inspection* inspection) {
  Judgement result;
  try {
    if (kernel.code && launch.parameters != nullptr) {
      result.judged =
          kernel.code->judge(launch.grid, launch.block, launch.parameters, call, inspection);
    }
  } catch (const std::exception& error) {  // It is no error of the program's.
    result.judged.doubt = Doubt::none;
    kernel.row_for(Doubt::none).note(detail::concat("undecided: ", error.what(), "."));
  }
  call.end_launch();
  result.row = &kernel.row_for(result.judged.doubt);
  return result;
}

/// Applies the policy to a launch that has findings.
bool admit_flagged(const SeenLaunch& seen_launch, const SeenKernel& kernel, const Row& row,
                   const ForeignKernel::Judged& judged, ExtensionCall& call,
                   std::optional<Policy> forced) {
  const std::vector<Finding>& findings = judged.decision->findings;
  const PythonLine line = python_line();
  const auto record = [&row, judged, line](Fate fate) {
    row.record({.decision = judged.decision.get(), .fate = fate, .code_serial = judged.code_serial},
               [&] { return PythonLine(line); });
  };
  // A thread that Python does not know gets no policy. Nothing there would catch an exception.
  const Policy policy = forced       ? *forced
                        : has_policy ? python_policy().value_or(Policy::off)
                                     : Policy::off;
  const bool may_throw = kernel.calls_torch && seen_launch.runtime != nullptr;
  if ((policy != Policy::refuse && policy != Policy::copy) || !(may_throw || call.is_real())) {
    record(Fate::ran);
    return true;
  }
  const Refusal refusal(detail::concat(kernel.name, ": launch refused", line.suffix()), findings);
  if (call.is_real()) call.stop = {refusal, kernel.name, line, &row};
  if (call.may_repeat && std::ranges::any_of(findings, can_copies_mend)) {
    call.stop->settle = [record](bool is_repaired) {
      record(is_repaired ? Fate::repaired : Fate::refused);
    };
  } else {
    record(Fate::refused);
  }
  if (may_throw) throw Refusal(refusal);
  return false;
}

bool has_findings(const Judgement& judgement) {
  return judgement.judged.decision != nullptr && !judgement.judged.decision->findings.empty();
}

std::optional<Tally> record_unflagged(const Judgement& judgement) {
  const auto& [judged, row] = judgement;
  const detail::Decision* decision = judged.decision.get();
  const bool is_proved = judged.doubt == Doubt::none && decision != nullptr &&
                         decision->verdicts.worst == Verdict::safe;
  return row->record({.decision = decision,
                      .if_no_findings = is_proved ? Count::safe : Count::undecided,
                      .code_serial = judged.code_serial},
                     python_line);
}

bool admit_judged(const SeenLaunch& launch, const SeenKernel& kernel, const Judgement& judgement,
                  ExtensionCall& call, std::optional<Policy> forced) {
  if (has_findings(judgement))
    return admit_flagged(launch, kernel, *judgement.row, judgement.judged, call, forced);
  record_unflagged(judgement);
  return true;
}

/// It returns false if the launch has no key.
bool add_launch(LaunchKey& key, const SeenLaunch& launch, const KnownKernel& kernel,
                const ExtensionCall& call) {
  if (kernel.inputs.empty() || launch.parameters == nullptr || !call.add_to(key)) return false;
  const Extents& grid = launch.grid;
  const Extents& block = launch.block;
  key.add(grid.x, grid.y, grid.z, block.x, block.y, block.z);
  for (const auto& [place, bytes, relevant_bits, is_pointer] : kernel.inputs) {
    const std::uint64_t word = detail::word_at(launch.parameters, place, bytes);
    key.add(word & relevant_bits);
    if (is_pointer) key.add_pointer(word);
  }
  return true;
}

/// For a launch that is like no passed one. `key` is null if it has none.
[[gnu::noinline]] bool admit_new(const SeenLaunch& launch, KnownKernel& known, ExtensionCall& call,
                                 LaunchKey* key) {
  SeenKernel& kernel = *known.seen;
  std::unique_lock lock(kernel.mutex);
  const Judgement judgement = judge(launch, kernel, call, nullptr);
  if (kernel.code) known.inputs = kernel.code->inputs();
  lock.unlock();
  if (has_findings(judgement)) return admit_judged(launch, kernel, judgement, call, {});
  const std::optional<Tally> tally = record_unflagged(judgement);
  if (key != nullptr && tally && judgement.judged.decision != nullptr)
    known.passed.keep(key->bytes(), std::make_shared<const Tally>(*tally));
  return true;
}

/// What the observer has asked to have called once this thread's launch is made.
thread_local PyObject* after_launch = nullptr;

/// An error of the observer's cannot pass through the extension, so it is only printed.
[[gnu::noinline]] bool admit_observed(const SeenLaunch& launch, SeenKernel& kernel,
                                      ExtensionCall& call) {
  const nb::gil_scoped_acquire python_lock;
  std::unique_lock lock(kernel.mutex, std::defer_lock);
  {
    const nb::gil_scoped_release its_holder_may_run;
    lock.lock();
  }
  nb::tuple described = describe_blind_launch(kernel.name, kernel.library);
  const ForeignKernel::Inspection inspection{
      observers_reader(), [&](const detail::Launch& own, const ForeignKernel::Judged& judged) {
        described = describe_launch(
            own, judged.decision.get(),
            {.is_readable = judged.doubt == Doubt::none && kernel.code->sees_every_access() &&
                            std::ranges::count(own.call.arguments, Argument::Kind::opaque,
                                               &Argument::kind) == 0,
             .file = kernel.library,
             .symbol = kernel.symbol});
      }};
  const Judgement judgement = judge(launch, kernel, call, &inspection);
  lock.unlock();
  // The program's own launch is reported first, since the observer may take long.
  if (!is_in_trial && !admit_judged(launch, kernel, judgement, call, {})) return false;
  nb::object answer;
  try {
    answer = show_launch(described, *judgement.row);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("strideguard");
    return true;
  }
  if (answer.ptr() == Py_False)
    return admit_judged(launch, kernel, judgement, call, Policy::refuse);
  after_launch = answer.release().ptr();
  return true;
}

}  // namespace

[[gnu::hot, gnu::flatten]] bool admit(const SeenLaunch& launch) {
  ExtensionCall& call = ExtensionCall::current();
  if (launch.runtime == nullptr && (is_accounted_for || is_running_a_source())) {
    call.end_launch();
    return true;
  }
  if (call.stop) return false;
  KnownKernel& kernel = kernel_of(launch);
  // Outside a call, a library that does not use PyTorch cannot have taken any tensor's address.
  if (!call.is_real() && !kernel.seen->calls_torch) call.end_launch();
  if (has_observer()) {
    return can_observe() ? admit_observed(launch, *kernel.seen, call)
                         : admit_new(launch, kernel, call, nullptr);
  }
  LaunchKey key;
  const bool has_key = add_launch(key, launch, kernel, call);
  const Tally* const earlier = has_key ? kernel.passed.peek(key.bytes()) : nullptr;
  if (earlier == nullptr) return admit_new(launch, kernel, call, has_key ? &key : nullptr);
  earlier->add();
  call.end_launch();
  return true;
}

[[gnu::hot]] int note_launched(int result) {
  if (!has_observer() || after_launch == nullptr) return result;
  const nb::gil_scoped_acquire python_lock;
  try {
    call_after_launch(nb::steal(std::exchange(after_launch, nullptr)));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("strideguard");
  }
  return result;
}

void set_watch_settings(bool with_policy, Waivers waivers) {
  has_policy = with_policy;
  seen->waivers = std::move(waivers);
}

bool watch_has_policy() { return has_policy; }

void note_torch_library(const std::string& path) { seen->torch_libraries.insert(path); }

std::vector<std::string> launching_libraries() {
  const auto all = seen.locked();
  return {all->launching_libraries.begin(), all->launching_libraries.end()};
}

}  // namespace strideguard::python


#include <algorithm>
#include <utility>

#include "backend.hpp"
#include "interpreter.hpp"
#include "originals.hpp"
#include "site.hpp"
#include "triton/runtime.hpp"
#include "watch/observer.hpp"

// One launch from Python: bind the call, let the launcher decide, and do as it says. `source` is
// the Python side (_guard/source.py). A launch that was seen before asks it for nothing but, if it
// has findings, the policy.

namespace strideguard::python {
namespace {

/// From a sequence of integers. Like Triton, it looks at no more than three.
std::optional<Extents> extents_of(nb::handle given) {
  if (PySequence_Check(given.ptr()) == 0) return std::nullopt;
  std::array<std::int64_t, 3> sizes{1, 1, 1};
  for (std::size_t axis = 0; axis < std::min(nb::len(given), sizes.size()); ++axis) {
    if (!nb::try_cast(given[axis], sizes[axis])) return std::nullopt;
  }
  return Extents{sizes[0], sizes[1], sizes[2]};
}

class GuardedCall final : public SourceBackend {
 public:
  /// `all_kwargs` also has what autotuners and heuristics will add to the call, if that is known.
  GuardedCall(const Site& site, nb::tuple args, nb::dict kwargs, nb::dict all_kwargs)
      : SourceBackend(site.source, site.signature.is_torch),
        site_(site),
        args_(std::move(args)),
        kwargs_(std::move(kwargs)),
        all_kwargs_(std::move(all_kwargs)),
        arguments_(site.signature.describe),
        form_(site.signature.bind(site.source, args_, all_kwargs_, arguments_)),
        grid_(nb::borrow(site.grid)) {
    if (is_traced()) return;
    slots_ = arguments_.slots();
    const nb::object& device = form_->device;
    device_ = device.is_none()
                  ? arguments_.likely_device()
                  : device_of(nb::cast<int>(PyLong_Check(device.ptr()) ? device : device()));
    if (device_ != Device::host()) arguments_.note_pinned_memory();
  }

  /// Whether the caller has left a declared stride or size out.
  bool has_gaps() {
    return std::ranges::any_of(form_->contract->fast_check().derived, [&](const auto& each) {
      return arguments_.arguments()[each.position].kind == Argument::Kind::absent;
    });
  }

  /// The call with those filled in, if they all can be.
  std::optional<std::pair<nb::tuple, nb::dict>> filled_in() {
    const detail::Launch launch = under(*form_->contract);
    if (detail::takes_fast_path(launch, slots_)) return changed_call();
    const auto has_no_value = [](const Finding& finding) {
      return finding.rule == Rule::scalar_range ||
             (finding.rule == Rule::shape && !finding.repairable);
    };
    if (std::ranges::any_of(detail::launch_errors(launch, slots_), has_no_value))
      return std::nullopt;
    return changed_call();
  }

  bool is_traced() const { return form_ == nullptr; }

  /// True proves that the call meets its contract, even if the kernel writes every tensor that has
  /// no role. False only means that the launcher must decide. The full rules run here only if the
  /// next step would be a forecast, since they cost less than that but more than a known decision.
  bool is_valid() {
    const detail::Launch launch = under(*form_->contract);
    return detail::takes_fast_path(launch, slots_) ||
           (site_.signature.forecasts && detail::launch_errors(launch, slots_).empty());
  }

  /// Whether it is valid, and no copy would be laid out better than the tensor itself.
  bool is_plain() {
    const auto is_dense = [](const Argument& each) {
      return !each.view || !needs_copy(*each.view);
    };
    return std::ranges::all_of(arguments_.arguments(), is_dense) && is_valid();
  }

  /// Calls the kernel, with the strides and sizes that have been stored.
  nb::object start() const {
    const auto [args, kwargs] = changed_call();
    return start(args, kwargs);
  }

  nb::object start(const nb::tuple& args, const nb::dict& kwargs) const {
    nb::object result = site_.start(args, kwargs, site_.signature.forecasts ? site_.grid : grid_,
                                    arguments_.memory());
    const std::uintptr_t judged = known_ ? known_->compiled : 0;
    if (judged != 0 && judged != reinterpret_cast<std::uintptr_t>(result.ptr())) {
      site_.signature.specialisations.clear();
      site_.source.attr("note_other_code")();
    }
    return result;
  }

  /// With `is_repair`, it is the launch of another one's copies, and that one writes them back.
  nb::object launch(bool may_copy, bool is_repair = false) {
    if (site_.signature.infers && !has_gaps()) read_code();
    if (origins_ && !origins_->own_copies.empty() && !is_repair && !site_.signature.forecasts)
      originals_ = find_originals(*origins_, *code_, site_, *form_, args_, all_kwargs_);
    const Contract* const first = (known().with_roles ? known_->with_roles : form_->contract).get();
    decide_under(*first, may_copy);
    // The roles cost a look at the kernel's IR, which a launch with no finding is spared.
    if (decision_ && !decision_->findings.empty() && with_roles().get() != first) {
      decide_under(*with_roles(), may_copy);
    }
    // Under autotuners and heuristics, the launch that runs is judged, and counted, further down.
    const bool is_judged_below = site_.signature.infers && site_.signature.forecasts;
    std::optional<Tally> tally;
    if (!is_judged_below || (decision_ && (decision_->is_refused || decision_->is_repaired)))
      tally = report();
    // The launch has been made. If its code is not known yet, the next has to be judged again.
    if (site_.run.is_none()) return code_ ? nb::cast(tally) : nb::none();
    // A repaired launch is shown with its copies, as it is made.
    const bool runs_as_it_is = !decision_ || (!decision_->is_refused && !decision_->is_repaired);
    if (is_judged_below || !runs_as_it_is || !can_observe()) return make(may_copy);
    const nb::object answer =
        show_launch(describe_launch(*launch_, decision_.get(),
                                    {.is_readable = code_ && code_->is_readable(),
                                     .text = code_ ? code_->kept_text : std::string_view()}),
                    row());
    if (answer.ptr() == Py_False) throw Refusal(site_.signature.kernel, decision_->findings);
    nb::object result = make(may_copy);
    call_after_launch(answer);
    return result;
  }

  nb::object make(bool may_copy) {
    const auto is_given = [&](const detail::Decision::Integer& each) {
      const Argument& given = launch_->call.arguments[each.position];
      return given.kind == Argument::Kind::integer && given.integer == each.value;
    };
    if (!decision_) return start();
    if (decision_->findings.empty() && std::ranges::all_of(decision_->integers, is_given))
      return start(args_, kwargs_);
    if (!execute()) {
      decide_under(*form_->contract, may_copy);
      execute();
    }
    return result_;
  }

  std::optional<Tally> report() const {
    if (!has_journal()) return std::nullopt;
    const Row& row = this->row();
    Row::Launch launch{.decision = decision_.get(), .code_serial = code_ ? code_->serial : 0};
    if (!site_.signature.infers) launch.if_no_findings = Count::declared;
    if (decision_ && code_ && decision_->verdicts.worst == Verdict::safe)
      launch.if_no_findings = Count::safe;
    if (decision_ && decision_->is_refused) launch.fate = Fate::refused;
    if (decision_ && decision_->is_repaired) {
      launch.fate = Fate::repaired;
      for (const detail::Stage& stage : decision_->stages)
        row.add(Count::copied_bytes, stage.bytes_moved());
      for (const detail::Stage& stage : decision_->write_backs)
        row.add(Count::copied_bytes, stage.bytes_moved());
    }
    return row.record(launch, python_line);
  }

 private:
  const detail::Code* code() const override { return code_.get(); }

  bool execute() {
    require_checkable(*launch_, *decision_);
    return detail::execute(*launch_, *decision_, {slots_, slots_});
  }

  /// Python keeps each row for good.
  const Row& row() const {
    const auto asked = [&](const nb::object& code) {
      return nb::cast<const Row*>(site_.source.attr("row")(code));
    };
    if (!code_) return *asked(nb::none());
    if (known_->row == nullptr) known_->row = asked(nb::cast(code_));
    return *known_->row;
  }

  /// A new stride can reach a constexpr or a heuristic, and so choose code that writes more.
  bool accepts_copies() const override {
    const auto [args, kwargs] = changed_call();
    repaired_ = std::make_unique<GuardedCall>(site_, args, kwargs,
                                              site_.forecast(args, kwargs, all_kwargs_));
    const std::span<const Parameter> assumed = launch_->call.parameters;
    if (assumed.data() == form_->contract->parameters().data()) return true;
    const auto is_covered = [](const Parameter& before, const Parameter& after) {
      return before.is_written() || !after.is_written();
    };
    return std::ranges::equal(assumed, repaired_->with_roles()->parameters(), is_covered);
  }

  void run(const detail::Function&, Device, const LaunchConfig&, void**) const override {
    if (!decision_->is_repaired) {
      result_ = start();
    } else if (site_.signature.infers && !site_.signature.forecasts) {
      // The copies may get other code.
      result_ = repaired_->launch(/*may_copy=*/false, /*is_repair=*/true);
    } else {
      result_ = repaired_->start();
    }
  }

  detail::Launch under(const Contract& contract) {
    // A grid that is not understood is left to the kernel's own library, and counts as one block.
    return {function_,
            arguments_.call(contract),
            {.grid = extents_.value_or(Extents{}),
             .block = extents_of(site_.block).value_or(Extents{})},
            device_,
            true,
            origins_ ? origins_->origins.get() : nullptr,
            site_.signature.has_hooks};
  }

  void decide_under(const Contract& contract, bool may_copy) {
    copies_.clear();
    if (launch_ || !site_.signature.infers) slots_ = arguments_.slots();  // They have been used.
    launch_.emplace(under(contract)).may_copy = may_copy;
    launch_->originals = originals_;
    if (can_observe()) launch_->read = observers_reader();
    decision_ = detail::decide(*launch_, slots_);
  }

  Specialisation& known() {
    if (!known_) known_ = site_.signature.specialise(site_.source, *form_, all_kwargs_, arguments_);
    return *known_;
  }

  const std::shared_ptr<const Contract>& with_roles() {
    if (!known().with_roles) {
      known_->with_roles = nb::cast<std::shared_ptr<const Contract>>(
          site_.source.attr("roles")(site_.kernel, args_, all_kwargs_, site_.grid));
    }
    return known_->with_roles;
  }

  /// Finds the code that would run, and calls a grid function as Triton would.
  void read_code() {
    const Signature& signature = site_.signature;
    if (!known().code) {
      const nb::object read = site_.source.attr("code")(site_.kernel, args_, all_kwargs_);
      if (!nb::cast<bool>(read[2])) return;
      known_->code = nb::cast<std::shared_ptr<const detail::InferredCode>>(read[0]);
      known_->compiled = nb::cast<std::uintptr_t>(read[1]);
    }
    if (*known_->code == nullptr) return;
    if (PyCallable_Check(grid_.ptr()) != 0) {
      const nb::dict named;
      for (std::size_t parameter = 0; parameter < signature.names.size(); ++parameter) {
        named[signature.names[parameter]] = signature.value_of(parameter, args_, all_kwargs_);
      }
      grid_ = grid_(named);
      extents_ = extents_of(grid_);
    }
    if (!extents_) return;
    code_ = *known_->code;
    origins_ =
        site_.signature.origins(site_.source, *form_, site_.caller, args_, all_kwargs_, arguments_);
  }

  /// Heuristics and hooks may ask whether a tensor requires a gradient, and must get the same
  /// answer from its copy.
  void pass_on_requires_grad(const detail::Stage& stage, nb::handle copy) const {
    const Form::Leaf& leaf = form_->leaves[stage.positions.front()];
    const nb::object given = site_.signature.value_of(leaf.parameter, args_, all_kwargs_);
    const DtypeInfo& type = info(stage.copy.dtype());
    // The source does it for opaque bits, when it gives them their own dtype.
    if (nb::getattr(given, "requires_grad", nb::none()).is(nb::handle(Py_True)) &&
        !type.is_integral() && type.kind != DtypeKind::bits)
      copy.attr("requires_grad_")();
  }

  /// The call with its copies, and with the strides and sizes that the launcher has stored.
  std::pair<nb::tuple, nb::dict> changed_call() const {
    const bool is_repaired = decision_ && decision_->is_repaired;
    if (!is_repaired && form_->contract->fast_check().derived.empty()) return {args_, kwargs_};
    std::pmr::vector<std::pair<std::size_t, nb::object>> changes(arguments_.memory());
    for (std::size_t position = 0; position < arguments_.size(); ++position) {
      if (const auto value = arguments_.replaced(*form_->contract, position)) {
        changes.emplace_back(position, nb::int_(*value));
      }
    }
    for (std::size_t i = 0; is_repaired && i < decision_->stages.size(); ++i) {
      const detail::Stage& stage = decision_->stages[i];
      const nb::object copy = array_of(i, stage, slots_[stage.positions.front()]);
      if (site_.signature.shows_tensors) pass_on_requires_grad(stage, copy);
      for (const std::size_t position : stage.positions) changes.emplace_back(position, copy);
    }
    if (changes.empty()) return {args_, kwargs_};

    const nb::list args(args_);
    const auto kwargs = nb::steal<nb::dict>(PyDict_Copy(kwargs_.ptr()));
    // The kernel must not start before its copies are done.
    if (is_repaired && kwargs.contains("launch_pdl")) kwargs["launch_pdl"] = false;
    const nb::dict parts;
    for (const auto& [position, value] : changes) {
      const Form::Leaf& leaf = form_->leaves[position];
      if (!leaf.is_whole || site_.signature.variadic) {
        parts[form_->names[position]] = value;
      } else if (std::cmp_less(leaf.parameter, args.size())) {
        args[leaf.parameter] = value;
      } else {
        kwargs[form_->names[position]] = value;
      }
    }
    if (parts.empty()) return {nb::tuple(args), kwargs};
    return nb::cast<std::pair<nb::tuple, nb::dict>>(
        site_.source.attr("rebuilt")(nb::tuple(args), kwargs, parts));
  }

  const Site& site_;
  nb::tuple args_;
  nb::dict kwargs_;
  nb::dict all_kwargs_;
  mutable Arguments arguments_;
  std::shared_ptr<const Form> form_;
  nb::object grid_;
  std::optional<Extents> extents_ = extents_of(grid_);
  void** slots_ = nullptr;
  detail::Function function_{.backend = this,
                             .address = reinterpret_cast<const void*>(site_.signature.identity),
                             .name = site_.signature.kernel};
  std::shared_ptr<Specialisation> known_;
  std::shared_ptr<const detail::InferredCode> code_;
  std::shared_ptr<const KnownOrigins> origins_;
  std::vector<detail::Original> originals_;
  std::optional<detail::Launch> launch_;
  std::shared_ptr<const detail::Decision> decision_;
  mutable std::unique_ptr<GuardedCall> repaired_;
  mutable nb::object result_ = nb::none();
};

nb::object describe_and_launch(const Site& site, const nb::tuple& args, const nb::dict& kwargs,
                               bool may_copy);

nb::object launch_described(GuardedCall& call, const Site& site, const nb::tuple& args,
                            const nb::dict& kwargs, bool may_copy) {
  const Signature& signature = site.signature;
  if (call.is_traced()) return nb::not_implemented();
  // The code cannot be found until the call is whole.
  if (signature.infers && call.has_gaps()) {
    const auto whole = call.filled_in();
    if (!whole) return call.launch(may_copy);
    return describe_and_launch(site, whole->first, whole->second, may_copy);
  }
  if (!signature.infers && !has_observer() && call.is_valid()) {
    call.report();
    return call.start();
  }
  if (!signature.forecasts) return call.launch(may_copy);
  // The code is judged further down. Up here, it is needed only to make copies in time.
  if (signature.infers && (call.is_plain() || !nb::cast<bool>(site.source.attr("looks_ahead")()))) {
    return call.start();
  }
  return GuardedCall(site, args, kwargs, site.forecast(args, kwargs, nb::none())).launch(may_copy);
}

/// If the arguments cannot be described, the policy says whether the launch goes on unchecked.
nb::object describe_and_launch(const Site& site, const nb::tuple& args, const nb::dict& kwargs,
                               bool may_copy) {
  bool is_described = false;
  const auto goes_on_without = [&](nb::handle error) {
    return !is_described && !site.run.is_none() &&
           nb::cast<bool>(site.source.attr("goes_on_without")(error));
  };
  try {
    GuardedCall call(site, args, kwargs, kwargs);
    is_described = true;
    return launch_described(call, site, args, kwargs, may_copy);
  } catch (const InvalidArgument& error) {
    if (!goes_on_without(nb::str(error.what()))) throw;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || !goes_on_without(error.value())) throw;
  }
  return site.start_through_run(args, kwargs);
}

/// `call_site` is as Source.launch describes it.
Caller caller_for(nb::handle call_site) {
  static const nb::handle frame_type = builtin_type("FrameType");
  if (call_site.is_none() || call_site.type().is(frame_type)) return find_caller(call_site);
  return call_site.ptr() == Py_True ? running_site()->caller : caller_at(call_site);
}

nb::object launch_call(Signature& signature, nb::handle source, nb::handle kernel, nb::handle run,
                       const nb::tuple& args, nb::dict kwargs, nb::handle grid, nb::handle block,
                       bool may_copy, nb::handle call_site) try {
  if (signature.has_tuples) kwargs = nb::cast<nb::dict>(source.attr("with_room")(args, kwargs));
  const Caller caller = signature.infers ? caller_for(call_site) : Caller{};
  return describe_and_launch({signature, source, kernel, run, grid, block, caller}, args, kwargs,
                             may_copy);
} catch (const Refusal& refusal) {
  return source.attr("refuse")(refusal.what(), to_python(refusal.findings()));
}

}  // namespace

nb::object launch_below(nb::handle kernel, const nb::tuple& args, const nb::dict& kwargs,
                        nb::handle grid) {
  static const Identifier run_name("run");
  static const Identifier kernel_id("kernel_id");
  static const Identifier below_name("below");
  static const Identifier signature("signature");
  static const Identifier has_heuristics("has_heuristics");
  const nb::object run = method_type()(run_name.of(kernel.type()), kernel);
  const nb::handle above = running_site() != nullptr ? running_site()->source : Py_None;
  const nb::object below = nb::getattr(above, below_name.get(), nb::none());
  if (below.is_none() || PyLong_AsVoidPtr(kernel_id.of(above).ptr()) != kernel.ptr())
    return call_run(run, args, kwargs, grid);
  // Copies made here would leave stale what the heuristics worked out from the originals.
  return launch_call(nb::cast<Signature&>(signature.of(below)), below, kernel, run, args, kwargs,
                     grid, nb::none(), !nb::cast<bool>(has_heuristics.of(above)), Py_True);
}

void bind_guarded_call(nb::module_& module) {
  using nb::arg;
  nb::class_<Signature>(module, "Signature")
      .def(nb::init<std::string, std::uintptr_t, nb::tuple, nb::tuple, nb::dict,
                    std::optional<std::size_t>, nb::object, bool, bool, bool, bool, bool, bool>(),
           arg("kernel"), arg("identity"), arg("names"), arg("defaults"), arg("is_constant"),
           arg("variadic").none(), arg("describe"), arg("is_torch"), arg("infers"),
           arg("forecasts"), arg("has_tuples"), arg("shows_tensors"), arg("has_hooks"))
      .def("launch", launch_call, arg(), arg(), arg().none(), arg(), arg(), arg().none(),
           arg().none(), arg(), arg().none())
      // The usual launch. nanobind is quicker with up to 8 arguments that have no annotations.
      .def("launch_from",
           [](Signature& self, nb::handle source, nb::handle kernel, nb::handle run,
              const nb::tuple& args, nb::dict kwargs, nb::handle grid, nb::handle frame) {
             return launch_call(self, source, kernel, run, args, std::move(kwargs), grid,
                                nb::none(), true, frame);
           });
  module.def("launch_below", launch_below, arg(), arg(), arg(), arg().none());
  module.def("running_source", [] {
    return running_site() != nullptr ? nb::borrow(running_site()->source) : nb::none();
  });
}

}  // namespace strideguard::python

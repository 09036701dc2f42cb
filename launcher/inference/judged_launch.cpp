#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>

#include "inference.hpp"
#include "kernel_code.hpp"
#include "messages.hpp"
#include "passed_launches.hpp"
#include "raw_call.hpp"

// A C++ launch as a source that has code. This file decides nothing: it describes the launch under
// a contract that leaves layouts to the judge, and hands it to decide().
//
// A packed launch is two. The first holds the arguments of the function that packs to their
// contract. The second is of the kernel itself, whose arguments are all raw, and holds the first
// one's tensors.

namespace strideguard::detail {
namespace {

/// What is known of one function under one contract.
struct Form {
  std::shared_ptr<const ir::Summary> summary{};  ///< Null if its launches are not judged.
  std::vector<std::size_t> raw{};
  std::shared_ptr<const JudgedContract> plain{};  ///< If nothing is raw.
  /// For a function that packs: its own contract, with the layouts left to the judge if it can see
  /// them.
  std::vector<Parameter> outer{};
  std::optional<FastCheck> outer_check{};
  std::uint64_t serial = next_serial();
};

constexpr std::size_t max_forms = 4096;
constinit ProcessState<Cache<const Form, max_forms>> forms;
constinit ProcessState<Cache<const JudgedContract, max_forms>> raw_contracts;

/// The call of a kernel that gets nothing but raw arguments.
const Call& no_arguments() {
  static const Call& call =
      *new Call({}, {}, *new FastCheck({}));  // Static destructors may launch.
  return call;
}

std::shared_ptr<const Form> make_form(const Function& function, const Call& call,
                                      const LaunchConfig& config, Device device) {
  const bool packs = function.backend->packing() != nullptr;
  const Call& own = packs ? no_arguments() : call;
  auto form = std::make_shared<Form>();
  form->summary = summary_of(function, own, config, device);
  if (form->summary == nullptr) return form;
  const ir::Summary& summary = *form->summary;
  form->raw = raw_formals(summary, own, packs ? function.backend->packing()->arity() : own.size());
  if (packs) {
    form->outer = summary.has_hidden_pointers
                      ? std::vector(call.parameters.begin(), call.parameters.end())
                      : with_any_layout(call.parameters);
    form->outer_check.emplace(form->outer);
  } else if (form->raw.empty()) {
    std::vector<void*> nowhere(own.size());
    form->plain = RawCall(summary, {}, own, {nowhere.data(), nullptr}, {}).contract();
  }
  return form;
}

std::shared_ptr<const Form> form_of(std::uint64_t serial, const Function& function,
                                    const Call& call, const LaunchConfig& config, Device device) {
  Key key;
  key.add(serial, call.fast_check->serial, function.backend->packing() != nullptr);
  if (auto known = forms->find(key.bytes())) return known;
  auto form = make_form(function, call, config, device);
  return forms->keep(key.bytes(), std::move(form));
}

/// One launch, from the launcher's side.
struct Request {
  const Function& function;
  const LaunchConfig& config;
  Device device;
  std::vector<Finding>* findings;  ///< If it is only to be checked.
  std::function<void(const Decision&)>
      on_pass{};  ///< Called before a launch with no findings runs.
};

class WithCode final : public Adapter {
 public:
  WithCode(const Function& inner, const Code& code) : Adapter(inner), code_(code) {}
  const Code* code() const override { return &code_; }

 private:
  const Code& code_;
};

void judge(const Request& request, const JudgedContract& contract,
           std::span<const Argument> arguments, Values values) {
  const WithCode backend(request.function, contract.code);
  const Function function = backend.function();
  Launch launch{function,
                {contract.parameters, arguments, contract.fast_check},
                request.config,
                request.device};
  if (request.findings != nullptr) {
    std::ranges::move(findings_of(launch), std::back_inserter(*request.findings));
    return;
  }
  const std::shared_ptr<const Decision> decision = decide(launch, values.by_argument);
  if (decision->findings.empty() && !request.config.grid.empty() && request.on_pass)
    request.on_pass(*decision);
  execute(launch, *decision, values);
}

void judge_raw(const Request& request, const Form& form, const Call& own, Values values,
               std::span<const Held> held) {
  RawCall call(*form.summary, form.raw, own, values, held);
  Key key;
  key.add(form.serial);
  call.add_to(key);
  std::shared_ptr<const JudgedContract> contract = raw_contracts->find(key.bytes());
  if (contract == nullptr) {
    contract = call.contract();
    raw_contracts->keep(key.bytes(), contract);
    const std::optional<std::string> unknown = call.find_unknown_pointer();
    if (unknown || form.summary->has_hidden_pointers) {
      log_once({request.function.address, {}, "not checked", {}, Rule::layout, {}}, [&] {
        return printable(
            concat(headline(request.function, request.config, "launch not fully checked"), ". ",
                   unknown ? concat("The pointer in ", *unknown,
                                    " is of no known tensor. Pass its view in sg::holding().")
                           : std::string(ir::hidden_pointers_text)));
      });
    }
  }
  judge(request, *contract, call.arguments(), call.values());
}

/// Runs the first half of a packed launch by starting the second.
class Unpacker final : public Adapter {
 public:
  Unpacker(const Request& request, const Form& form, const Call& outer, Values values)
      : Adapter(request.function), request_(request), form_(form), outer_(outer), values_(values) {}

  const Decision* decision = nullptr;

  const Packing* packing() const override { return request_.function.backend->packing(); }

  void run(const Function&, Device device, const LaunchConfig& config,
           void** values) const override {
    std::vector<Stage> stages = decision != nullptr ? decision->stages : std::vector<Stage>();
    std::vector<Held> held(outer_.size());
    for (std::size_t i = 0; i < outer_.size(); ++i)
      held[i] = {outer_.tensor(i), &outer_.parameters[i]};
    for (Stage& stage : stages) {
      stage.move_to(
          *static_cast<const std::uintptr_t*>(values_.by_argument[stage.positions.front()]));
      for (const std::size_t position : stage.positions) held[position].view = &stage.copy;
    }
    std::erase_if(held, [](const Held& each) { return each.view == nullptr; });
    Function kernel = packing()->kernel();
    if (!request_.function.name.empty()) kernel.name = request_.function.name;
    packing()->pack(values, [&](void** packed) {
      judge_raw({kernel, config, device, request_.findings}, form_, no_arguments(),
                {packed, packed}, held);
    });
  }

 private:
  const Request& request_;
  const Form& form_;
  const Call& outer_;
  Values values_;
};

void judge_packed(const Request& request, const Form& form, const Call& call, Values values) {
  const Call outer(form.outer, call.arguments, *form.outer_check);
  Unpacker backend(request, form, outer, values);
  const Function function = backend.function();
  Launch launch{function, outer, request.config, request.device};
  if (request.findings != nullptr) *request.findings = launch_errors(launch, values.by_argument);
  const auto decision = request.findings == nullptr ? decide(launch, values.by_argument) : nullptr;
  backend.decision = decision.get();
  if (decision != nullptr) {
    execute(launch, *decision, values);
  } else if (!request.config.grid.empty() &&
             (request.findings == nullptr || request.findings->empty())) {
    backend.run(function, request.device, request.config, values.by_parameter);
  }
}

[[gnu::noinline]] bool judge_anew(const Function& function, const Call& call,
                                  const LaunchConfig& config, Values values, Device device,
                                  std::vector<Finding>* findings) {
  const std::uint64_t serial = function.backend->code_serial(function, device);
  if (serial == 0) return false;
  const std::shared_ptr<const Form> form = form_of(serial, function, call, config, device);
  if (form->summary == nullptr) return false;
  const auto remember = [&](const Decision& decision) {
    remember_passed(function, call, config, values, device, *form->summary, form->raw, decision);
  };
  const Request request{function, config, device, findings, std::ref(remember)};
  if (form->plain != nullptr && values.held == nullptr) {
    judge(request, *form->plain, call.arguments, values);
  } else if (form->outer_check) {
    judge_packed(request, *form, call, values);
  } else {
    std::vector<Held> held;
    for (const View* const* each = values.held; each != nullptr && *each != nullptr; ++each)
      held.push_back({*each});
    judge_raw(request, *form, call, values, held);
  }
  return true;
}

}  // namespace

bool strideguard_judge_launch(const Function& function, const Call& call,
                              const LaunchConfig& config, Values values, Device device,
                              std::vector<Finding>* findings) {
  if (findings != nullptr || !has_passed(function, call, config, values, device))
    return judge_anew(function, call, config, values, device, findings);
  function.backend->run(function, device, config, values.by_parameter);
  return true;
}

}  // namespace strideguard::detail

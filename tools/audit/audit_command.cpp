#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include <strideguard/contract_file.hpp>

#include "command_line.hpp"
#include "fix.hpp"
#include "flat_read.hpp"
#include "gate.hpp"
#include "kernel.hpp"
#include "kernel_file.hpp"
#include "launch.hpp"
#include "output.hpp"
#include "selection.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

constexpr const char* description =
    "Lists the tensors in dumps, and finds those that a kernel would misread. The kernel is\n"
    "taken to need contiguous tensors, unless --contract or --kernel describes it. Reads layout\n"
    "files and what torch.save, pickle, NumPy and safetensors write, also inside archives.\n"
    "Runs no code from them.";

constexpr const char* footer =
    "Exit status: 0 no errors, 1 error findings, 2 unreadable input or wrong usage.\n\n"
    "Examples:\n"
    "  stride-audit grads.pt\n"
    "  stride-audit grads.pt --explain scores_grad\n"
    "  stride-audit bug_report.zip --fix dense.pt\n"
    "  stride-audit checkpoint/ --name '*.q_proj.*' --no-values\n"
    "  stride-audit checkpoint.pt --fail-on values --allow channels-last\n"
    "  stride-audit inputs.pt --contract rms_norm.json --scalar eps=1e-5\n"
    "  stride-audit inputs.pt --kernel add.ll --grid 16 --block 128 --args x,y,out,16384\n"
    "  stride-audit --kernel norms.ll:rms_norm --print-contract > rms_norm.json\n"
    "  stride-audit --json *.npy | jq '.files[].tensors[] | select(.nan > 0) | .name'\n\n"
    "To compare two runs, see `stride-audit diff --help`.\n"
    "For sum(x*y), and whether rounding explains a result, see `stride-audit dot --help`.";

struct Options {
  std::vector<std::string> paths;
  std::optional<std::string> contract;
  std::vector<std::string> scalars;
  KernelOptions kernel;
  std::vector<std::string> names;
  std::vector<std::string> failing_rules;
  std::vector<std::string> allowed_causes;
  std::optional<std::string> explained;
  std::optional<std::string> fix;
  bool without_values = false;
  bool as_json = false;
  bool prints_contract = false;
};

/// Why the work failed, if it did.
template <class Work>
std::optional<std::string> failure_of(const Work& work) try {
  work();
  return std::nullopt;
} catch (const Error& error) {
  return error.what();
} catch (const std::bad_alloc&) {
  return "there is not enough memory to read it";
}

/// describe -> choose -> scan -> explain -> judge -> fix -> print
class Audit {
 public:
  explicit Audit(const Options& options)
      : options_(options),
        selection_(options.names, options.explained),
        gate_(options.failing_rules, options.allowed_causes),
        output_(options.as_json) {
    if (options.without_values && gate_.fails_on(Rule::values)) {
      throw InvalidArgument("--fail-on values cannot be checked with --no-values");
    }
    if (!options.kernel.is_partial()) kernel_.emplace(options.kernel);
    if (!options.contract) return;
    if (const auto failure =
            failure_of([&] { contract_.emplace(read_contract(*options.contract)); })) {
      throw FormatError(concat(*options.contract, ": ", *failure));
    }
    scalars_ = parse_scalars(options.scalars, *contract_);
  }

  ExitStatus run() {
    for (const std::string& path : options_.paths) {
      find_dumps(path, [&](FoundDump found) { take(std::move(found)); });
    }
    if (!bare_.empty()) judge_launch(bare_);
    std::vector<std::string> complaints;
    if (dumps_ > 0) complaints = selection_.complaints();
    if (options_.fix && complaints.empty()) {
      if (const auto failure =
              failure_of([&] { write_fix(*options_.fix, files_, options_.contract); })) {
        complaints.push_back(concat(*options_.fix, " is not written: ", *failure));
      }
    }
    print_files();
    for (const std::string& complaint : complaints) output_.complain(complaint);
    return output_.finish(worst_ ? to_string(*worst_) : "");
  }

 private:
  void take(FoundDump found) {
    AuditedFile& file = files_.emplace_back(describe(std::move(found)));
    FileReport& report = file.report;
    if (!report.error) {
      ++dumps_;
      if (const std::optional<std::string> failure = failure_of([&] { examine(file); })) {
        file = {{}, {.path = report.path, .error = failure, .member = report.member}};
      }
    }
    if (options_.fix && !file.chosen.empty() && std::exchange(has_tensors_, true)) {
      throw InvalidArgument(concat(
          "--fix takes one dump, and there are several; name one, such as ", full_path(report)));
    }
    if (!report.error) judge(file);
    if (bare_.empty() && !options_.fix) print_files();
  }

  void examine(AuditedFile& file) {
    const std::vector<std::size_t> explained = selection_.choose(file);
    const auto is_held = [](const DumpStorage& storage) { return static_cast<bool>(storage.read); };
    if (gate_.fails_on(Rule::values) && !file.chosen.empty() &&
        std::ranges::none_of(file.dump.storages, is_held)) {
      throw InvalidArgument("it holds no values, so --fail-on values cannot be checked");
    }
    if (!options_.without_values) {
      ProgressBar bar;
      add_values(file, [&](std::int64_t done, std::int64_t total) { bar.update(done, total); });
    }
    for (const std::size_t i : explained) {
      const DumpTensor& tensor = file.dump.tensors[i];
      if (tensor.strides) {
        file.report.tensors[i].flat_read = std::make_shared<FlatRead>(
            trace_flat_read(file.dump, tensor, !options_.without_values, explained.size()));
      } else {
        output_.complain(concat("--explain: ", detail::excerpt(tensor.name), " is ", tensor.kind,
                                ", and has no strides"));
      }
    }
  }

  /// Each dump is one launch, but those of one bare tensor, such as .npy, make one together.
  void judge(AuditedFile& file) {
    if (!contract_ && !kernel_) return judge_as_recorded(file);
    if (contract_) std::ranges::copy(contract_->warnings(), std::back_inserter(file.report.notes));
    // If one tensor is all that the kernel takes, each is a launch of its own.
    const bool takes_one =
        kernel_ ? kernel_->tensor_count() == 1
                : !contract_->has_lists() &&
                      std::ranges::count_if(contract_->parameters(), &Parameter::is_tensor) == 1;
    if (!takes_one && file.dump.tensors.size() == 1 && file.dump.tensors.front().name.empty()) {
      return bare_.push_back(&file);
    }
    judge_launch(std::array{&file});
    if (!options_.fix) file.dump = {};
  }

  /// A dump of a refused launch tells what the options do not. With no code for it, or for any
  /// other dump, the tensors are to be contiguous.
  void judge_as_recorded(AuditedFile& file) {
    const Severity of_overlap = gate_.fails_on(Rule::aliasing) ? Severity::error : Severity::note;
    const KernelOptions whole = options_.kernel.completed_by(file.dump);
    if (!whole.path) return hold_to_contiguous(file, of_overlap);
    const bool is_asked = options_.kernel.path.has_value();
    const std::optional<std::string> failure = failure_of([&] {
      // The path comes from the dump, so it must be no pipe and no device.
      if (std::error_code ignored;
          !is_asked && !std::filesystem::is_regular_file(kernel_path(*whole.path), ignored))
        throw InvalidArgument(concat("there is no file ",
                                     detail::printable(kernel_path(*whole.path)),
                                     "; name it with --kernel"));
      count(KernelCheck(whole).judge(std::array{&file}));
    });
    if (is_asked) {
      file.report.error = failure;
    } else if (failure) {
      file.report.notes.push_back(concat("Its launch is not judged: ", *failure));
      hold_to_contiguous(file, of_overlap);
    } else {
      file.report.notes.push_back(concat("Its launch is judged by the kernel that is now in ",
                                         detail::printable(kernel_path(*whole.path)), "."));
    }
  }

  void count(Verdict verdict) { worst_ = std::max(worst_.value_or(verdict), verdict); }

  void judge_launch(std::span<AuditedFile* const> launch) {
    FileReport& last = launch.back()->report;
    last.error = failure_of([&] {
      if (kernel_) return count(kernel_->judge(launch));
      last.findings = hold_to_contract(launch, *contract_, scalars_);
    });
  }

  void print_files() {
    for (; !files_.empty(); files_.pop_front()) {
      gate_.apply(files_.front().report);
      output_.add(std::move(files_.front()));
    }
  }

  const Options& options_;
  std::optional<Contract> contract_;
  std::optional<KernelCheck> kernel_;
  std::optional<Verdict> worst_;
  Scalars scalars_;
  Selection selection_;
  Gate gate_;
  Output output_;
  std::deque<AuditedFile> files_;  ///< Those that must wait to be printed.
  std::vector<AuditedFile*> bare_;
  std::size_t dumps_ = 0;
  bool has_tensors_ = false;
};

}  // namespace

int audit_command(std::span<char*> arguments) {
  Options options;
  CLI::App app(description, "stride-audit");
  app.add_option("FILE", options.paths, "Dumps, archives or folders; - is standard input");
  CLI::Option* contract =
      app.add_option("--contract", options.contract, "Hold the tensors to this contract, by name")
          ->type_name("K.json");
  app.add_option("--scalar", options.scalars, "A value for one of the contract's scalars")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false)
      ->needs(contract);
  CLI::Option* kernel =
      app.add_option("--kernel", options.kernel.path,
                     "Judge a launch of this kernel, from its LLVM IR, its PTX or a binary")
          ->type_name("CODE[:NAME]")
          ->excludes(contract);
  app.add_option("--grid", options.kernel.grid, "Its grid")->type_name("X[,Y,Z]")->needs(kernel);
  app.add_option("--block", options.kernel.block, "Its block, unless the code fixes that")
      ->type_name("X[,Y,Z]")
      ->needs(kernel);
  app.add_option("--args", options.kernel.arguments,
                 "Its arguments in order: tensors' names, numbers, {OFFSET:VALUE,...}, null, or ?")
      ->type_name("A,B,...")
      ->needs(kernel);
  app.add_flag("--print-contract", options.prints_contract,
               "Print the contract that the code implies, and read no dump")
      ->needs(kernel);
  app.add_option("--name", options.names, "Only the tensors that match; may be repeated")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  app.add_option("--fail-on", options.failing_rules,
                 "Fail on this rule too, such as values or aliasing")
      ->type_name("RULE")
      ->allow_extra_args(false);
  app.add_option("--allow", options.allowed_causes,
                 "Do not fail on this layout, such as channels-last")
      ->type_name("CAUSE")
      ->allow_extra_args(false);
  // By hand, since CLI11 would take "", which is a bare tensor's name, for no value.
  const auto add_text = [&](const char* name, const char* type, std::optional<std::string>& value,
                            const char* help) {
    app.add_option_function<std::string>(
           name, [&value](const std::string& text) { value = text; }, help)
        ->type_name(type);
  };
  add_text("--explain", "NAME", options.explained,
           "Draw what a kernel would read if it took this tensor to be contiguous");
  add_text("--fix", "OUT", options.fix, "Write a contiguous copy: .pt, .npy, .npz or .safetensors");
  app.add_flag("--no-values", options.without_values,
               "Read the layouts alone, which is far quicker");
  app.add_flag("--json", options.as_json, "Print one JSON object in place of the tables");
  app.set_version_flag("--version", "stride-audit " STRIDEGUARD_VERSION);
  app.footer(footer);
  if (const std::optional<int> status = parse(app, arguments)) return *status;
  if (options.prints_contract) {
    const Contract draft = inferred_contract(options.kernel);
    std::cout << detail::contract_text(draft);
    for (const Parameter& each : draft.parameters()) {
      if (each.role != Role::undeclared) continue;
      std::cerr << "stride-audit: " << detail::printable(each.name)
                << " may be or hold a stride, which this contract does not check. State in --args "
                   "what it is, as in x.stride(0) or x.size(1).\n";
    }
    return once_written(clean);
  }
  if (options.paths.empty()) throw InvalidArgument("FILE is required; try --help");
  if (options.fix == "" || options.fix == "-")
    throw InvalidArgument("--fix needs the name of a file");
  return Audit(options).run();
}

}  // namespace strideguard::audit

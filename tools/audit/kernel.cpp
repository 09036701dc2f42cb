#include "kernel.hpp"

#include <map>
#include <ranges>

#include <strideguard/contract_file.hpp>
#include <strideguard/ir/inference.hpp>
#include <strideguard/validate.hpp>

#include "candidates.hpp"
#include "launch.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;
using detail::excerpt;
using Kind = ir::Formal::Kind;

/// A path and a C++ name may both hold colons, so the longest path that exists is the file.
ir::Summary read_kernel(const std::string& given) {
  const std::size_t end =
      end_of_existing_path(given).value_or(std::min(given.find(':'), given.size()));
  const std::string path = given.substr(0, end);
  try {
    return ir::summarize(detail::read_text(path, ir::max_text_bytes),
                         given.substr(std::min(end + 1, given.size())));
  } catch (const ir::UnreadableIr& error) {
    throw FormatError(concat(path, " cannot be read as LLVM IR: ", error.what()));
  } catch (const Error& error) {
    throw FormatError(concat(path, ": ", error.what()));
  }
}

std::vector<std::string> words_of(std::string_view list) {
  std::vector<std::string> words;
  for (const auto piece : std::views::split(list, ',')) {
    std::string_view word(piece.begin(), piece.end());
    word.remove_prefix(std::min(word.find_first_not_of(' '), word.size()));
    words.emplace_back(word.substr(0, word.find_last_not_of(' ') + 1));
  }
  return words;
}

ir::Triple extents_of(std::string_view option, const std::string& text) {
  const std::vector<std::string> words = words_of(text);
  ir::Triple extents{1, 1, 1};
  bool is_valid = !words.empty() && words.size() <= extents.size();
  for (std::size_t axis = 0; is_valid && axis < words.size(); ++axis) {
    const std::optional<Argument> number = parse_number(words[axis]);
    is_valid = number && number->kind == Argument::Kind::integer && number->integer > 0;
    if (is_valid) extents[axis] = number->integer;
  }
  if (!is_valid)
    throw InvalidArgument(
        concat(option, " takes one to three positive integers, not ", excerpt(text)));
  return extents;
}

std::vector<std::string> arguments_of(const ir::Summary& summary, const std::string& list) {
  std::vector<std::string> words = words_of(list);
  if (words.size() == summary.parameters.size()) return words;
  std::vector<std::string> wanted;
  wanted.reserve(summary.parameters.size());
  for (const ir::Formal& formal : summary.parameters) {
    wanted.push_back(
        concat(to_string(formal.kind), formal.name.empty() ? "" : concat(" (", formal.name, ")")));
  }
  throw InvalidArgument(concat(
      "--args has ", words.size(), " values, and ", summary.kernel, " takes ", wanted.size(), ": ",
      detail::list_text(wanted, " and "),
      summary.threads ? ". Triton leaves out constexprs, None, and integers that were 1" : ""));
}

bool is_null(std::string_view word) {
  return word == "null" || word == "None" || word == "nullptr";
}

/// A value of --args that states its origin: `x.stride(0)`, `x.size(0)` or `scalar(8)`.
struct Stated {
  std::string tensor;  ///< Empty for `scalar`.
  bool is_stride = false;
  std::string inside;  ///< The axis, or the number.
};

std::optional<Stated> stated_in(std::string_view word) {
  const std::size_t open = word.rfind('(');
  if (open == std::string_view::npos || !word.ends_with(')')) return std::nullopt;
  const std::string inside(word.substr(open + 1, word.size() - open - 2));
  const std::string_view head = word.substr(0, open);
  if (head == "scalar") return Stated{"", false, inside};
  for (const std::string_view method : {".stride", ".size"}) {
    if (head.size() > method.size() && head.ends_with(method))
      return Stated{std::string(head.substr(0, head.size() - method.size())), method == ".stride",
                    inside};
  }
  return std::nullopt;
}

/// The IR's own, or else those of --args, made distinct.
std::vector<std::string> names_of(const ir::Summary& summary, std::span<const std::string> words) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const bool is_name = !words.empty() && !parse_number(words[i]) && !is_null(words[i]) &&
                         words[i] != "?" &&
                         (summary.parameters[i].kind == Kind::pointer || !stated_in(words[i]));
    std::string name = is_name ? words[i] : summary.parameters[i].name;
    if (name.empty()) name = concat("arg", i);
    while (std::ranges::count(names, name) > 0) name += '_';
    names.push_back(std::move(name));
  }
  return names;
}

Argument scalar_of(const ir::Formal& formal, const std::string& word, std::size_t position) {
  if (word == "?") return Argument(Argument::Kind::opaque);
  if (formal.kind == Kind::pointer) return {};
  const auto wrong = [&](const auto&... words) {
    return InvalidArgument(
        concat("--args: value ", position + 1, ", ", excerpt(word), ", ", words...));
  };
  if (formal.kind == Kind::aggregate) throw wrong("stands for a struct; write ?");
  const std::optional<Stated> stated = stated_in(word);
  const std::optional<Argument> number = parse_number(stated ? stated->inside : word);
  if (stated && !stated->tensor.empty()) {
    if (formal.kind != Kind::integer) throw wrong("must be ", to_string(formal.kind));
    if (!number || number->kind != Argument::Kind::integer)
      throw wrong("must name an axis by its number");
    return *number;  // The value is filled in from each dump.
  }
  if (!number || (formal.kind == Kind::integer && number->kind == Argument::Kind::real))
    throw wrong("must be ", to_string(formal.kind));
  if (formal.kind == Kind::integer && formal.bits < 64) {
    const std::int64_t given = number->integer;
    const bool fits = given == ir::wrapped(given, formal.bits) ||
                      std::cmp_equal(given, ir::as_unsigned(given, formal.bits));
    if (!fits || number->beyond_int64) throw wrong("does not fit ", formal.bits, " bits");
  }
  return *number;
}

}  // namespace

std::string inferred_contract(const KernelOptions& options) {
  const ir::Summary summary = read_kernel(*options.path);
  const auto words =
      options.arguments ? arguments_of(summary, *options.arguments) : std::vector<std::string>{};
  return detail::contract_text(ir::infer_contract(summary, names_of(summary, words)));
}

KernelCheck::KernelCheck(const KernelOptions& options) : summary_(read_kernel(*options.path)) {
  if (!options.grid) throw InvalidArgument("--kernel needs --grid");
  if (!options.block && !summary_.threads) throw InvalidArgument("--kernel needs --block");
  launch_.grid = extents_of("--grid", *options.grid);
  launch_.grid[0] = std::min(launch_.grid[0], ir::max_blocks[0] + 1) * summary_.blocks_per_program;
  launch_.block =
      options.block ? extents_of("--block", *options.block) : ir::Triple{*summary_.threads, 1, 1};
  words_ = arguments_of(summary_, options.arguments.value_or(""));
  for (std::size_t i = 0; i < words_.size(); ++i)
    scalars_.push_back(scalar_of(summary_.parameters[i], words_[i], i));
}

bool KernelCheck::names_tensor(std::size_t position) const {
  return summary_.parameters[position].kind == Kind::pointer && words_[position] != "?" &&
         !is_null(words_[position]);
}

std::size_t KernelCheck::tensor_count() const {
  std::set<std::string_view> names;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (names_tensor(i)) names.insert(words_[i]);
  }
  return names.size();
}

std::vector<ir::Origin> KernelCheck::fill_in_stated(std::span<Argument> arguments) const {
  std::vector<ir::Origin> origins(words_.size());
  for (std::size_t i = 0; i < words_.size(); ++i) {
    const std::optional<Stated> stated = stated_in(words_[i]);
    if (!stated || summary_.parameters[i].kind == Kind::pointer) continue;
    origins[i].kind = ir::Origin::Kind::no_stride;
    if (stated->tensor.empty()) continue;
    const auto wrong = [&](const auto&... words) {
      return InvalidArgument(
          concat("--args: value ", i + 1, ", ", excerpt(words_[i]), ", ", words...));
    };
    const auto owner =
        static_cast<std::size_t>(std::ranges::find(words_, stated->tensor) - words_.begin());
    if (owner == words_.size() || arguments[owner].view == nullptr)
      throw wrong("names no tensor of --args");
    const View& view = *arguments[owner].view;
    const std::int64_t given = arguments[i].integer;
    if (given < -view.rank() || given >= view.rank())
      throw wrong("names no axis of a tensor of rank ", view.rank());
    const int axis = detail::require_axis(static_cast<int>(given), view);
    const std::int64_t value = (stated->is_stride ? view.strides() : view.shape())[axis];
    arguments[i] = scalar_of(summary_.parameters[i], concat(value), i);
    if (stated->is_stride) origins[i] = {ir::Origin::Kind::stride, {owner}, axis};
  }
  return origins;
}

void KernelCheck::judge(std::span<AuditedFile* const> files) {
  const Candidates candidates(files);
  const bool is_lone = candidates.names().size() == 1 && tensor_count() == 1 &&
                       files[0]->report.tensors[0].tensor.name.empty();
  std::vector<const Candidates::Candidate*> given(words_.size());
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (!names_tensor(i)) continue;
    given[i] = candidates.find(is_lone ? candidates.names()[0] : words_[i]);
    if (given[i] == nullptr) {
      const std::vector<std::string_view> known(candidates.names().begin(),
                                                candidates.names().end());
      throw InvalidArgument(concat("there is no tensor ", excerpt(words_[i]),
                                   detail::did_you_mean(words_[i], known)));
    }
    const DumpTensor& tensor = given[i]->report->tensor;
    if (!tensor.strides)
      throw InvalidArgument(
          concat(excerpt(words_[i]), " is ", tensor.kind, ", and has no strides"));
  }
  AddressSpace space(given);
  std::vector<std::optional<View>> views(words_.size());
  std::vector<Argument> tensors(words_.size());
  std::vector<Argument> arguments = scalars_;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (given[i] != nullptr) arguments[i] = tensors[i] = views[i].emplace(space.place(*given[i]));
  }
  const std::vector<std::string> names = names_of(summary_, words_);
  const std::vector<ir::Origin> origins = fill_in_stated(arguments);
  ir::Launch launch = launch_;
  launch.arguments = arguments;
  launch.origins = origins;
  launch.names = names;
  const ir::Judgement judgement = ir::judge(summary_, launch);

  FileReport& last = files.back()->report;
  const auto report = [&](Finding finding) {
    const Candidates::Candidate* tensor = given[*finding.argument];
    tensor != nullptr ? add_finding(*tensor->report, std::move(finding))
                      : last.findings.push_back(std::move(finding));
  };
  std::map<const TensorReport*, Verdict> verdicts;
  for (const ir::Ruling& ruling : judgement.rulings) {
    if (ruling.verdict != Verdict::safe) {
      report(ir::to_finding(ruling, launch, names[ruling.argument], ir::Addresses::made_up));
    }
    if (given[ruling.argument] == nullptr) continue;
    TensorReport& tensor = *given[ruling.argument]->report;
    tensor.verdict = to_string(verdicts[&tensor] = std::max(verdicts[&tensor], ruling.verdict));
    if (const auto& found = ruling.witness)
      tensor.witness = {found->block, found->thread, found->offset, found->width};
  }
  // Overlap, lazy bits and the storage's bounds need no look at the offsets.
  for (Finding& finding : validate(ir::infer_roles(summary_, names), tensors, Device::host()))
    report(std::move(finding));
  if (summary_.has_hidden_pointers) last.notes.emplace_back(ir::hidden_pointers_text);
  last.verdict = to_string(judgement.verdict);
  worst_ = std::max(worst_.value_or(judgement.verdict), judgement.verdict);
}

}  // namespace strideguard::audit

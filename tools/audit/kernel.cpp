#include "kernel.hpp"

#include <map>
#include <set>

#include <strideguard/ir/inference.hpp>
#include <strideguard/validate.hpp>

#include "candidates.hpp"
#include "kernel_file.hpp"
#include "launch.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;
using detail::excerpt;
using Kind = ir::Formal::Kind;

ir::Triple extents_of(std::string_view option, const std::string& text) {
  const std::vector<std::string> words = split_at_commas(text);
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

bool names_tensor(const ir::Formal& formal, const Word& word) {
  return formal.kind == Kind::pointer && word.kind != Word::Kind::unknown &&
         word.kind != Word::Kind::null;
}

/// Those of --args, or else the code's own, made distinct.
std::vector<std::string> names_of(const ir::Summary& summary, std::span<const Word> words) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const ir::Formal& formal = summary.parameters[i];
    std::string name =
        words[i].kind == Word::Kind::name && !words[i].is_scalar ? words[i].name : formal.name;
    if (formal.field && name.empty())
      name = concat("byte ", formal.field->offset, " of ", names[formal.field->position]);
    if (name.empty()) name = concat("arg", i);
    while (std::ranges::count(names, name) > 0) name += '_';
    names.push_back(std::move(name));
  }
  return names;
}

/// The position of the tensor that a stride or a size is of.
std::size_t owner_of(const Word& word, const ir::Summary& summary, std::span<const Word> words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (names_tensor(summary.parameters[i], words[i]) && words[i].text == word.name) return i;
  }
  throw word.wrong("names no tensor of --args");
}

std::vector<ir::Origin> origins_of(const ir::Summary& summary, std::span<const Word> words) {
  std::vector<ir::Origin> origins(words.size());
  for (std::size_t i = 0; i < words.size(); ++i) {
    const Word& word = words[i];
    if (summary.parameters[i].kind == Kind::pointer) continue;
    if (word.is_scalar || word.kind == Word::Kind::size)
      origins[i].kind = ir::Origin::Kind::no_stride;
    if (word.kind == Word::Kind::stride)
      origins[i] = {ir::Origin::Kind::stride,
                    {owner_of(word, summary, words)},
                    static_cast<int>(word.number.integer),
                    word.scale};
  }
  return origins;
}

/// Puts in the strides and sizes that --args names.
void fill_in_stated(const ir::Summary& summary, std::span<const Word> words,
                    std::span<Argument> arguments) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    Word word = words[i];
    if (summary.parameters[i].kind == Kind::pointer ||
        (word.kind != Word::Kind::stride && word.kind != Word::Kind::size))
      continue;
    const View& view = *arguments[owner_of(word, summary, words)].view;
    const std::int64_t axis = word.number.integer;
    if (axis < -view.rank() || axis >= view.rank())
      throw word.wrong(concat("names no axis of a tensor of rank ", view.rank()));
    word.number = (word.kind == Word::Kind::stride
                       ? view.strides()
                       : view.shape())[detail::require_axis(static_cast<int>(axis), view)];
    if (__builtin_mul_overflow(word.number.integer, word.scale, &word.number.integer))
      throw word.wrong("does not fit 64 bits");
    arguments[i] = value_for(summary.parameters[i], word);
  }
}

/// The name that a word stands for. `@0` is the first tensor, unless one has that name.
std::string tensor_named(const std::string& word, const Candidates& candidates, const Dump& dump) {
  const std::optional<Argument> place =
      word.starts_with('@') ? parse_number(word.substr(1)) : std::nullopt;
  const bool is_place = place && place->integer >= 0 && place->integer < std::ssize(dump.tensors) &&
                        candidates.find(word) == nullptr;
  return is_place ? dump.tensors[place->integer].name : word;
}

}  // namespace

KernelOptions KernelOptions::completed_by(const Dump& dump) const {
  KernelOptions whole = *this;
  const auto recorded = [&](const std::string& key) {
    const auto found = dump.launch.find(key);
    return found != dump.launch.end() && !found->second.empty() ? std::optional(found->second)
                                                                : std::nullopt;
  };
  if (!path) whole.path = recorded("file");
  if (whole.path && recorded("symbol") && kernel_path(*whole.path) == *whole.path)
    *whole.path += ":" + *recorded("symbol");
  if (!grid) whole.grid = recorded("grid");
  if (!block) whole.block = recorded("block");
  if (!arguments) whole.arguments = recorded("args");
  return whole;
}

Contract inferred_contract(const KernelOptions& options) {
  // Here a name may be an integer's too, so it does not show a pointer.
  const ir::Summary summary = read_kernel(*options.path, {});
  const std::vector<Word> words = options.arguments
                                      ? KernelArguments(*options.arguments).words_for(summary)
                                      : std::vector<Word>(summary.parameters.size());
  return ir::infer_contract(summary, names_of(summary, words), origins_of(summary, words));
}

KernelCheck::KernelCheck(const KernelOptions& options) {
  const KernelArguments arguments(options.arguments.value_or(""));
  summary_ = read_kernel(*options.path, arguments.pointers());
  if (!options.grid) throw InvalidArgument("--kernel needs --grid");
  if (!options.block && !summary_.threads) throw InvalidArgument("--kernel needs --block");
  launch_.grid = extents_of("--grid", *options.grid);
  launch_.grid[0] = std::min(launch_.grid[0], ir::max_blocks[0] + 1) * summary_.blocks_per_program;
  launch_.block =
      options.block ? extents_of("--block", *options.block) : ir::Triple{*summary_.threads, 1, 1};
  words_ = arguments.words_for(summary_);
  for (std::size_t i = 0; i < words_.size(); ++i) value_for(summary_.parameters[i], words_[i]);
}

std::size_t KernelCheck::tensor_count() const {
  std::set<std::string_view> names;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (names_tensor(summary_.parameters[i], words_[i])) names.insert(words_[i].text);
  }
  return names.size();
}

Verdict KernelCheck::judge(std::span<AuditedFile* const> files) {
  const Candidates candidates(files);
  const bool is_lone = candidates.names().size() == 1 && tensor_count() == 1 &&
                       files[0]->report.tensors[0].tensor.name.empty();
  std::vector<Word> named = words_;
  std::vector<const Candidates::Candidate*> given(words_.size());
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (!names_tensor(summary_.parameters[i], words_[i])) continue;
    const std::string& name = named[i].name =
        tensor_named(words_[i].text, candidates, files[0]->dump);
    given[i] = candidates.find(is_lone ? candidates.names()[0] : name);
    if (given[i] == nullptr) {
      const std::vector<std::string_view> known(candidates.names().begin(),
                                                candidates.names().end());
      throw InvalidArgument(
          concat("there is no tensor ", excerpt(name), detail::did_you_mean(name, known)));
    }
    const DumpTensor& tensor = given[i]->report->tensor;
    if (!tensor.strides)
      throw InvalidArgument(concat(excerpt(name), " is ", tensor.kind, ", and has no strides"));
  }
  AddressSpace space(given);
  std::vector<std::optional<View>> views(words_.size());
  std::vector<Argument> tensors(words_.size());
  std::vector<Argument> arguments(words_.size());
  for (std::size_t i = 0; i < words_.size(); ++i) {
    arguments[i] = value_for(summary_.parameters[i], words_[i]);
    if (given[i] != nullptr) arguments[i] = tensors[i] = views[i].emplace(space.place(*given[i]));
  }
  const std::vector<std::string> names = names_of(summary_, named);
  const std::vector<ir::Origin> origins = origins_of(summary_, words_);
  fill_in_stated(summary_, words_, arguments);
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
  return judgement.verdict;
}

}  // namespace strideguard::audit

#include <algorithm>
#include <memory_resource>

#include <strideguard/detail/foreign_kernel.hpp>
#include <strideguard/detail/inferred.hpp>
#include <strideguard/detail/mapped_file.hpp>
#include <strideguard/ir/binary.hpp>

#include "kernel_name.hpp"
#include "stride_search.hpp"

namespace strideguard::detail {
namespace {

constexpr std::int64_t pointer_bytes = sizeof(void*);

/// Calls `visit` with each aligned place of `bytes` bytes in the parameters.
template <class Visit>
void for_each_word(std::span<const std::int64_t> parameter_bytes, std::int64_t bytes, Visit visit) {
  for (std::size_t position = 0; position < parameter_bytes.size(); ++position) {
    for (std::int64_t offset = 0; offset + bytes <= parameter_bytes[position]; offset += bytes)
      visit(ir::Field{position, offset});
  }
}

/// Whether the PTX reads only what a launch with parameters of these sizes gives it.
bool fits(const ir::Summary& summary, std::span<const std::int64_t> parameter_bytes) {
  if (summary.arity() != parameter_bytes.size()) return false;
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const ir::Formal& formal = summary.parameters[i];
    const auto [position, offset] = formal.field.value_or(ir::Field{i, 0});
    if (offset < 0 || offset + formal.bits / 8 > parameter_bytes[position]) return false;
  }
  return true;
}

std::vector<ForeignKernel::Input> inputs_of(const ir::Summary& summary) {
  std::vector<ForeignKernel::Input> inputs;
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const ir::Formal& formal = summary.parameters[i];
    const ir::Field place = formal.field.value_or(ir::Field{i, 0});
    const bool is_pointer = formal.kind == ir::Formal::Kind::pointer;
    if (is_pointer || (formal.kind == ir::Formal::Kind::integer && formal.matters)) {
      inputs.push_back({place, is_pointer ? pointer_bytes : formal.bits / 8,
                        ir::relevant_bits_of(formal), is_pointer});
    }
  }
  return inputs;
}

/// It runs nothing, and leaves the policy to whoever has seen the launch.
class Observer final : public Backend {
 public:
  explicit Observer(const Code& code) : code_(code) {}

  Device device() const override { return Device::cuda(0); }
  void run(const Function&, Device, const LaunchConfig&, void**) const override {}
  std::string name_of(const Function&) const override { return "kernel"; }
  const Code* code() const override { return &code_; }
  const Wording& wording() const override {
    static constexpr Wording words{.instead_of_declaring =
                                       "waive it if the kernel is written for this layout"};
    return words;
  }
  void complete(LaunchConfig& config) const override { config.policy = Policy::off; }

 private:
  const Code& code_;
};

}  // namespace

/// The contract and the code for the launches whose pointers are of tensors with the same names.
struct ForeignKernel::Form {
  Form(std::vector<Parameter> its_parameters, std::unique_ptr<const Code> its_code)
      : parameters(std::move(its_parameters)), fast_check(parameters), code(std::move(its_code)) {}

  std::vector<Parameter> parameters;
  FastCheck fast_check;
  std::unique_ptr<const Code> code;
};

/// The pointers and integers of one launch.
class ForeignKernel::Arguments {
 public:
  struct About {
    ir::Field place;
    std::string_view name{};
    std::size_t formal = 0;  ///< Its place in the summary, if there is one.
    int missing_axis = -1;   ///< If there is none: an axis whose stride is in no parameter.
  };

  Arguments() {
    values.reserve(usual_count);
    abouts.reserve(usual_count);
  }

  void add(const Argument& value, const About& about) {
    values.push_back(value);
    abouts.push_back(about);
  }

  /// Adds all that a form depends on.
  void add_to(Key& key) const {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i].view == nullptr) continue;
      const About& about = abouts[i];
      key.add(about.place.position << 32 | about.place.offset << 8 | (about.missing_axis + 1),
              std::hash<std::string_view>()(about.name));
    }
  }

 private:
  static constexpr std::size_t usual_count = 32;

  std::array<std::byte, usual_count * (sizeof(Argument) + sizeof(About)) + 64> bytes_;
  std::pmr::monotonic_buffer_resource memory_{bytes_.data(), bytes_.size()};

 public:
  std::pmr::vector<Argument> values{&memory_};
  std::pmr::vector<About> abouts{&memory_};
};

ForeignKernel::ForeignKernel(std::string name, CodeSource source,
                             std::vector<std::int64_t> parameter_bytes, IsWaived is_waived)
    : name_(std::move(name)),
      source_(std::move(source)),
      parameter_bytes_(std::move(parameter_bytes)),
      is_waived_(std::move(is_waived)) {}

std::string ForeignKernel::name_of(const std::string& symbol) {
  return symbol.empty() ? "a kernel with no name" : readable_name(symbol.c_str());
}

bool ForeignKernel::has_tensors(void* const* parameters, TensorsAtHand& tensors) const {
  bool is_found = false;
  for_each_word(parameter_bytes_, pointer_bytes, [&](const ir::Field& place) {
    is_found = is_found || tensors.at(word_at(parameters, place, pointer_bytes)).view != nullptr;
  });
  return is_found;
}

/// Many wheels have PTX only for their newest architecture. That is read if there is no other.
void ForeignKernel::read_code() try {
  is_read_ = true;
  why_no_code_ = "it has no PTX";
  const MappedFile file(source_.file);
  const ir::BinaryIndex index = ir::index_binary(file.bytes());
  std::vector<int> architectures;
  for (const ir::PtxEntry& entry : index.entries) {
    if (std::ranges::count(architectures, entry.architecture) == 0)
      architectures.push_back(entry.architecture);
  }
  std::ranges::sort(architectures, {},
                    [&](int each) { return std::abs(each - source_.architecture); });
  for (const int architecture : architectures) {
    const std::optional<std::string> ptx = ir::find_ptx(index, source_.symbol, architecture);
    if (!ptx) continue;
    ir::Summary summary = ir::summarize_ptx(*ptx, source_.symbol);
    if (!fits(summary, parameter_bytes_))
      throw ir::UnreadableIr("it has other parameters than the code that runs");
    // PTX for another architecture may be a stub, as `#if __CUDA_ARCH__ == 900` leaves one.
    if (architecture != source_.architecture && summary.accesses.empty()) continue;
    inputs_ = inputs_of(summary);
    summary_ = std::move(summary);
    architecture_of_ptx_ = architecture;
    return;
  }
} catch (const Error& error) {
  why_no_code_ = concat("its PTX cannot be read (", error.what(), ")");
}

void ForeignKernel::add_by_code(Arguments& arguments, void* const* parameters,
                                TensorsAtHand& tensors) const {
  for (std::size_t i = 0; i < summary_->parameters.size(); ++i) {
    const ir::Formal& formal = summary_->parameters[i];
    const ir::Field place = formal.field.value_or(ir::Field{i, 0});
    if (formal.kind == ir::Formal::Kind::integer) {
      const std::uint64_t word = word_at(parameters, place, formal.bits / 8);
      arguments.add(ir::wrapped(word, formal.bits), {.place = place, .formal = i});
    } else if (formal.kind == ir::Formal::Kind::pointer) {
      const std::uint64_t address = word_at(parameters, place, pointer_bytes);
      const auto [view, name] = tensors.at(address);
      const Argument unknown(address == 0 ? Argument::Kind::absent : Argument::Kind::opaque);
      arguments.add(view != nullptr ? Argument(*view) : unknown, {place, name, i});
    }
  }
}

void ForeignKernel::add_by_search(Arguments& arguments, void* const* parameters,
                                  TensorsAtHand& tensors) const {
  for_each_word(parameter_bytes_, pointer_bytes, [&](const ir::Field& place) {
    const auto [view, name] = tensors.at(word_at(parameters, place, pointer_bytes));
    if (view != nullptr) arguments.add(*view, {place, name});
  });
  const auto is_contiguous = [](const Argument& each) { return each.view->is_contiguous(); };
  if (std::ranges::all_of(arguments.values, is_contiguous)) return;

  std::vector<std::int64_t> numbers;
  for (const std::int64_t bytes : {4, 8}) {
    for_each_word(parameter_bytes_, bytes, [&](const ir::Field& place) {
      // Half of a parameter of 8 bytes is most often half of a number or a pointer.
      if (bytes == 8 || parameter_bytes_[place.position] != 8)
        numbers.push_back(static_cast<std::int64_t>(word_at(parameters, place, bytes)));
    });
  }
  const std::vector<int> axes = find_missing_strides(arguments.values, numbers);
  for (std::size_t i = 0; i < axes.size(); ++i) arguments.abouts[i].missing_axis = axes[i];
}

std::shared_ptr<const ForeignKernel::Form> ForeignKernel::make_form(
    const Arguments& arguments) const {
  std::vector<Parameter> parameters;
  std::vector<ir::Trust> trust;
  std::vector<int> missing_axes;
  std::vector<InferredCode::Place> places(summary_ ? summary_->parameters.size() : 0);
  for (const auto& [place, name, number, missing_axis] : arguments.abouts) {
    const ir::Formal* formal = summary_ ? &summary_->parameters[number] : nullptr;
    const bool is_field = parameter_bytes_[place.position] > pointer_bytes || place.offset > 0;
    Parameter parameter{.name = !name.empty()
                                    ? std::string(name)
                                    : concat(is_field ? concat("byte ", place.offset, " of ") : "",
                                             "parameter ", place.position)};
    if (formal == nullptr || formal->kind == ir::Formal::Kind::pointer) {
      parameter.role = formal != nullptr && formal->is_written ? Role::inout : Role::in;
      parameter.shared = formal != nullptr && formal->is_shared;
      parameter.layout.kind = Layout::Kind::strided;
      parameter.optional = parameter.inferred = true;
      parameter.host_memory = parameter.peer_memory = true;
    }
    if (formal != nullptr) places[number] = {parameter.name, parameters.size()};
    const bool is_waived = parameter.is_tensor() && is_waived_(parameter.name);
    trust.push_back(is_waived ? ir::Trust::all : ir::Trust::none);
    missing_axes.push_back(missing_axis);
    parameters.push_back(std::move(parameter));
  }
  std::unique_ptr<const Code> code;
  if (summary_) {
    code = std::make_unique<InferredCode>(*summary_, places, std::move(trust));
  } else {
    code = std::make_unique<MachineCode>(std::move(missing_axes), std::move(trust));
  }
  return std::make_shared<const Form>(std::move(parameters), std::move(code));
}

ForeignKernel::Judged ForeignKernel::judge(const Extents& grid, const Extents& block,
                                           void* const* parameters, TensorsAtHand& tensors,
                                           const Inspection* inspection) {
  if (!is_read_) {
    if (!has_tensors(parameters, tensors)) return {.doubt = Doubt::no_tensors};
    read_code();
  }
  Arguments arguments;
  summary_ ? add_by_code(arguments, parameters, tensors)
           : add_by_search(arguments, parameters, tensors);
  Key key;
  arguments.add_to(key);
  if (key.bytes().empty()) return {.doubt = Doubt::no_tensors};
  const Form* form = forms_.peek(key.bytes());
  if (form == nullptr) form = forms_.keep(key.bytes(), make_form(arguments)).get();

  const Observer backend(*form->code);
  const Function function{.backend = &backend, .address = this, .name = name_};
  Launch launch{function,
                {form->parameters, arguments.values, form->fast_check},
                {.grid = grid, .block = block},
                backend.device(),
                false};
  const Doubt doubt = !summary_                                      ? Doubt::no_code
                      : architecture_of_ptx_ != source_.architecture ? Doubt::other_architecture
                                                                     : Doubt::none;
  if (inspection != nullptr) launch.read = inspection->read;
  Judged judged{decide(launch, nullptr), doubt, form->code->serial};
  if (inspection != nullptr) inspection->see(launch, judged);
  return judged;
}

std::string ForeignKernel::text_of(Doubt doubt) const {
  switch (doubt) {
    case Doubt::other_architecture:
      return concat("its PTX is for compute_", architecture_of_ptx_,
                    ", and the code that runs was compiled for compute_", source_.architecture);
    case Doubt::no_code:
      return concat(why_no_code_, ", so its parameters were only searched for strides");
    case Doubt::no_tensors:
      return "none of its pointers is of a known tensor";
    default:
      return {};
  }
}

}  // namespace strideguard::detail

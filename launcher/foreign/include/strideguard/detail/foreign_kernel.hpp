#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/detail/decide.hpp>
#include <strideguard/detail/key.hpp>
#include <strideguard/ir/summary.hpp>

// A *foreign* kernel is one that is launched by code which knows nothing of strideguard, such as a
// PyTorch extension. All that is seen of a launch is its grid and the bytes of its parameters. A
// pointer among those is a tensor if it equals the address of one that the caller has at hand.
//
// The launch is judged from the kernel's PTX. Without PTX, the parameters are only searched for the
// strides of the tensors, as stride_search.hpp describes.

namespace strideguard::detail {

/// Up to 8 bytes of a launch's parameters. `parameters` has the address of each one's value.
inline std::uint64_t word_at(void* const* parameters, const ir::Field& place, std::int64_t bytes) {
  const char* address = static_cast<const char*>(parameters[place.position]) + place.offset;
  std::uint64_t word = 0;
  // With a size that it knows, the compiler makes one load of the copy.
  bytes == 8   ? std::memcpy(&word, address, 8)
  : bytes == 4 ? std::memcpy(&word, address, 4)
               : std::memcpy(&word, address, std::min<std::int64_t>(bytes, 8));
  return word;
}

/// The tensors that the pointers of a launch may be of.
class TensorsAtHand {
 public:
  struct Match {
    const View* view = nullptr;  ///< Null if no tensor starts there, or if several do.
    std::string_view name{};     ///< It may be empty.
  };

  /// The view lasts until the launch has been judged.
  virtual Match at(std::uintptr_t address) = 0;

 protected:
  ~TensorsAtHand() = default;
};

class ForeignKernel {
 public:
  /// Why a launch that has no findings is not proved, whatever its verdicts.
  enum class Doubt : std::uint8_t {
    none,
    other_architecture,  ///< The PTX may differ from the code that runs.
    no_code,
    no_tensors,
  };

  struct Judged {
    std::shared_ptr<const Decision> decision{};  ///< It may be null if there is doubt.
    Doubt doubt = Doubt::none;
    std::uint64_t code_serial = 0;
  };

  /// For a caller that looks at the tensors too. `see` is given each launch that is judged.
  struct Inspection {
    const ReadTensor* read = nullptr;
    std::function<void(const Launch&, const Judged&)> see{};
  };

  /// A pointer among the parameters, or an integer that a verdict depends on.
  struct Input {
    ir::Field place;
    std::int64_t bytes;
    std::uint64_t relevant_bits;
    bool is_pointer;
  };

  using IsWaived = std::function<bool(const std::string& argument)>;

  ForeignKernel(std::string name, CodeSource source, std::vector<std::int64_t> parameter_bytes,
                IsWaived is_waived);

  /// The name that a symbol has in messages and in waivers.
  static std::string name_of(const std::string& symbol);

  /// No policy is applied, so the decision only lists the findings. Threads must take turns.
  Judged judge(const Extents& grid, const Extents& block, void* const* parameters,
               TensorsAtHand& tensors, const Inspection* inspection = nullptr);

  /// It is empty until a launch has been judged from the kernel's PTX.
  std::span<const Input> inputs() const { return inputs_; }
  bool sees_every_access() const { return summary_ && !summary_->loads_pointers; }

  /// A clause that explains a doubt, such as "it has no PTX".
  std::string text_of(Doubt doubt) const;

 private:
  struct Form;
  class Arguments;

  bool has_tensors(void* const* parameters, TensorsAtHand& tensors) const;
  void read_code();
  void add_by_code(Arguments& arguments, void* const* parameters, TensorsAtHand& tensors) const;
  void add_by_search(Arguments& arguments, void* const* parameters, TensorsAtHand& tensors) const;
  std::shared_ptr<const Form> make_form(const Arguments& arguments) const;

  std::string name_;
  CodeSource source_;
  std::vector<std::int64_t> parameter_bytes_;
  IsWaived is_waived_;

  bool is_read_ = false;
  std::optional<ir::Summary> summary_;
  std::vector<Input> inputs_;
  int architecture_of_ptx_ = 0;
  std::string why_no_code_;
  Cache<const Form, 256> forms_;
};

}  // namespace strideguard::detail

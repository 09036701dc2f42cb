#include "contradiction.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "support/layouts.hpp"

namespace strideguard::oracle {
namespace {

/// The bytes of a view, found by visiting each of its elements.
class Footprint {
 public:
  explicit Footprint(const View* view) {
    if (view == nullptr) return;
    address_ = view->address();
    size_ = view->element_size();
    starts_ = testing::Placement{view->shape(), view->strides()}.positions();
    for (std::int64_t& start : starts_) start *= size_;
    std::ranges::sort(starts_);
  }

  bool holds(const Touch& touch) const {
    // Each round steps to the end of the element that holds the next byte.
    for (std::uint64_t done = 0; done < static_cast<std::uint64_t>(touch.width);) {
      const auto byte = static_cast<std::int64_t>(touch.offset + done);
      const auto after = std::ranges::upper_bound(starts_, byte);
      if (after == starts_.begin() || byte >= after[-1] + size_) return false;
      done += after[-1] + size_ - byte;
    }
    return true;
  }

  bool aligns(const Touch& touch) const { return (address_ + touch.offset) % touch.align == 0; }

 private:
  std::uint64_t address_ = 0;
  std::int64_t size_ = 0;
  std::vector<std::int64_t> starts_;
};

std::string describe(const Triple& id) {
  return "(" + std::to_string(id[0]) + ", " + std::to_string(id[1]) + ", " + std::to_string(id[2]) +
         ")";
}

template <class TouchOrWitness>
std::string describe(const TouchOrWitness& access) {
  return std::to_string(access.width) + " bytes at " + std::to_string(access.offset) +
         " by thread " + describe(access.thread) + " of block " + describe(access.block);
}

/// Two blocks in each of which a thread loads a byte, and then stores it through the same address.
std::string find_race(const std::vector<Touch>& touches) {
  std::set<std::tuple<Triple, Triple, std::size_t, std::int64_t, std::int64_t>> loads;
  std::unordered_map<std::int64_t, const Touch*> first_to_rewrite;
  for (const Touch& touch : touches) {
    const std::tuple place{touch.block, touch.thread, touch.address_id, touch.offset, touch.width};
    if (touch.kind == Touch::Kind::load) loads.insert(place);
    if (touch.kind != Touch::Kind::store || !loads.contains(place)) continue;
    for (std::int64_t byte = touch.offset; byte < touch.offset + touch.width; ++byte) {
      const Touch& first = *first_to_rewrite.try_emplace(byte, &touch).first->second;
      if (first.block != touch.block) return describe(first) + " races with " + describe(touch);
    }
  }
  return "";
}

std::string refute_safe(const Footprint& footprint, const std::vector<Touch>& touches) {
  for (const Touch& touch : touches) {
    if (!footprint.holds(touch)) return "outside: " + describe(touch);
    if (!footprint.aligns(touch)) return "misaligned: " + describe(touch);
  }
  return find_race(touches);
}

/// The touch if it starts at the witness's offset, or the part of a run that the witness names.
std::optional<Touch> access_at(const ir::Witness& witness, const Touch& touch) {
  if (touch.offset == witness.offset) return touch;
  const std::uint64_t end =
      static_cast<std::uint64_t>(witness.offset) - touch.offset + witness.width;
  if (!touch.is_run || witness.offset < touch.offset ||
      end > static_cast<std::uint64_t>(touch.width)) {
    return std::nullopt;
  }
  return Touch{.offset = witness.offset, .width = witness.width};
}

std::string refute_wrong(const ir::Ruling& ruling, const Footprint& footprint,
                         const std::vector<Touch>& touches) {
  const ir::Witness& witness = *ruling.witness;
  // An offset that wraps may well land inside, and the walk does not see it wrap.
  const bool wraps = ruling.rule == Rule::index_overflow;
  bool is_made = false;
  for (const Touch& touch : touches) {
    if (touch.block != witness.block || touch.thread != witness.thread) continue;
    if (wraps) return "";
    const std::optional<Touch> access = access_at(witness, touch);
    if (!access) continue;
    if (!footprint.holds(*access) || !footprint.aligns(*access)) return "";
    is_made = true;
  }
  return (is_made ? "inside and aligned: " : "never made: ") + describe(witness);
}

}  // namespace

std::string contradiction(const ir::Ruling& ruling, const View* view, const Walk& walk) {
  std::vector<Touch> touches;
  std::ranges::copy_if(walk.touches, std::back_inserter(touches),
                       [&](const Touch& touch) { return touch.pointer == ruling.argument; });
  if (ruling.verdict == Verdict::safe) {
    // After a guess, the walk may have taken a path that no thread can.
    return walk.guesses == 0 ? refute_safe(Footprint(view), touches) : "";
  }
  if (ruling.verdict != Verdict::wrong) return "";
  if (!ruling.witness) return "there is no witness";
  return walk.is_complete() ? refute_wrong(ruling, Footprint(view), touches) : "";
}

}  // namespace strideguard::oracle

#include <strideguard/detail/text.hpp>

#include "checks/checks.hpp"

// Looks for a witness: a thread whose access is outside the view's elements, misaligned, wrapped
// around or through a null pointer. Only such a thread gives the verdict `wrong`.
//
// The method is search-based test generation, with the offset as the score. It climbs to the
// highest offset, then to the lowest, and then samples, and it tests each point for a fault on the
// way.
//
// For example, float32 [250, 8] with strides (1, 0) has 1000 bytes. With the offset `2048 b + 16 t`
// and 4 blocks, the first flip sets b to 2, and that thread reads at byte 4096.

namespace strideguard::ir {
namespace {

using detail::concat;

struct Fault {
  Rule rule;
  std::string_view words;
};

std::optional<Fault> fault_at(Evaluator& evaluator, const Access& access, std::int64_t offset,
                              const View* view) {
  if (view == nullptr) return Fault{Rule::null, "through a null pointer"};
  if (const std::optional<Wide> intended = evaluator.intended(access.offset);
      intended && *intended != offset) {
    return Fault{Rule::index_overflow, "since its offset has wrapped around"};
  }
  if (is_within(*view, offset, access.width) == false) {
    // A contiguous copy may well be what the kernel expects.
    const Rule rule = view->is_contiguous() ? Rule::out_of_bounds : Rule::layout;
    if (offset < view->byte_range().begin) return Fault{rule, "before the view's first element"};
    const bool is_past = offset > view->byte_range().end - access.width;
    return Fault{rule,
                 is_past ? "past the view's last element" : "in a gap between the view's elements"};
  }
  if ((view->address() + offset) % access.align != 0)
    return Fault{Rule::alignment, "which is misaligned for that access"};
  return std::nullopt;
}

std::string id_text(const Triple& id, const Triple& extent) {
  if (extent[1] == 1 && extent[2] == 1) return concat(id[0]);
  return concat("(", id[0], ", ", id[1], extent[2] == 1 ? "" : concat(", ", id[2]), ")");
}

}  // namespace

std::optional<Ruling> find_fault(LaunchContext& context, const Access& access) {
  constexpr Wide faulty = Wide{1} << 100;
  const View* view = context.view(access.pointer);
  Evaluator& evaluator = context.evaluator();
  const auto toward = [&](int sign) -> Search::Score {
    return [&, sign]() -> std::optional<Wide> {
      const std::optional<std::int64_t> offset = evaluator.value(access.offset);
      if (!offset) return std::nullopt;
      return fault_at(evaluator, access, *offset, view) ? faulty : Wide{sign} * *offset;
    };
  };
  Search search = context.search(access);
  std::optional<Search::Best> best = search.climb(toward(1), faulty);
  if (!best) return std::nullopt;
  if (best->score != faulty) best = search.climb(toward(-1), faulty);
  if (best->score != faulty) best = search.sample(toward(1), faulty);
  if (best->score != faulty) return std::nullopt;

  evaluator.move_to(best->point);
  return find_fault_at(context, evaluator, access, best->point);
}

std::optional<Ruling> find_fault_at(const LaunchContext& context, Evaluator& evaluator,
                                    const Access& access, const Point& point) {
  const std::int64_t offset = evaluator.value(access.offset).value();
  const auto fault = fault_at(evaluator, access, offset, context.view(access.pointer));
  if (!fault) return std::nullopt;
  return witnessed(context, access, point, offset, fault->rule, fault->words);
}

Ruling witnessed(const LaunchContext& context, const Access& access, const Point& point,
                 std::int64_t offset, Rule rule, std::string_view words) {
  Witness witness{.offset = offset, .width = access.width};
  std::copy_n(point.begin() + first_block, 3, witness.block.begin());
  std::copy_n(point.begin() + first_thread, 3, witness.thread.begin());
  Ruling ruling =
      ruling_on(access, Verdict::wrong, rule,
                concat("thread ", id_text(witness.thread, context.launch.block), " of block ",
                       id_text(witness.block, context.launch.grid), " ", verb_for(access), " ",
                       detail::bytes_text(access.width), " at byte ", offset, ", ", words));
  ruling.witness = witness;
  return ruling;
}

std::optional<std::int64_t> find_highest(LaunchContext& context, const Access& access,
                                         const Affine& affine, std::int64_t enough) {
  const auto best =
      context.search(access, Search::Doubt::passes)
          .climb([&] { return context.evaluator().value(context.space(), affine); }, enough);
  return best ? std::optional(static_cast<std::int64_t>(best->score)) : std::nullopt;
}

}  // namespace strideguard::ir

// The loops that add a block's terms to the sums of its outputs. Highway includes this once for
// each instruction set, so the guard toggles.
#if defined(STRIDEGUARD_HOST_BLOCK_LOOPS) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEGUARD_HOST_BLOCK_LOOPS
#undef STRIDEGUARD_HOST_BLOCK_LOOPS
#else
#define STRIDEGUARD_HOST_BLOCK_LOOPS
#endif

#include <algorithm>
#include <array>
#include <tuple>
#include <type_traits>

#include "reduce/exact/host/vectors.hpp"

// The loops serve any summation. Its type, `Sum`, holds a running sum in each lane, and has
//   words           an array of vectors, which are all zero for an empty sum
//   of(x), of(x, y)     the sum of one term
//   add(x), add(x, y)   which add a term
//   merge(other)        which adds another sum
//
// Terms are added in bands of a few vectors. Each band starts a sum of its own, which is then
// merged into a longer one, so the processor can work on several bands at once. No loop reads a
// byte that is not an element: where a run is not a whole number of vectors, its last vector
// overlaps the one before.

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {

template <class Sum>
HWY_INLINE Sum empty_sum() {
  Sum sum;
  for (Vector& word : sum.words) word = hn::Zero(Doubles());
  return sum;
}

/// The sums of a vector of outputs.
template <class Sum>
HWY_INLINE Sum load_sum(const TileSums& sums, int output) {
  Sum sum;
  for (std::size_t i = 0; i < sum.words.size(); ++i) {
    sum.words[i] = hn::LoadU(Doubles(), &sums.words[i][output]);
  }
  return sum;
}

template <class Sum>
HWY_INLINE void store_sum(const Sum& sum, TileSums& sums, int output) {
  for (std::size_t i = 0; i < sum.words.size(); ++i) {
    hn::StoreU(sum.words[i], Doubles(), &sums.words[i][output]);
  }
}

/// Adds to the sums of a vector of outputs, which starts at this output of the target.
template <class Sum>
HWY_INLINE void accumulate(Sum sum, SumsTarget target, int output) {
  if (!target.is_first) sum.merge(load_sum<Sum>(target.sums, target.start + output));
  store_sum(sum, target.sums, target.start + output);
}

template <class Sum, Dtype Type, bool IsDot>
class BlockLoops {
 public:
  static void add(const TermBlock& block, SumsTarget target) {
    switch (block.kind) {
      case BlockKind::rows:
        return add_rows(block, target);
      case BlockKind::columns:
        return add_columns(block, target);
      case BlockKind::whole:
        return add_whole(block, target);
    }
  }

 private:
  static constexpr int band = tuning::host_band;
  static constexpr int word_count = std::tuple_size_v<decltype(Sum::words)>;
  static constexpr std::int64_t element_bytes = info(Type).size;
  static constexpr std::int64_t vector_bytes = lanes * element_bytes;

  /// A distance in bytes for each input.
  struct Step {
    std::int64_t x;
    std::int64_t y;
  };
  /// Where a term's factors lie.
  struct Cursor {
    HWY_INLINE Cursor moved(Step step, std::int64_t times = 1) const {
      return {x + times * step.x, IsDot ? y + times * step.y : nullptr};
    }

    const std::byte* x;
    const std::byte* y;
  };
  static constexpr Step next_element{element_bytes, element_bytes};
  static constexpr Step next_vector{vector_bytes, vector_bytes};

  /// The block's fields, in a copy that no store to the sums can alias, and where to prefetch.
  struct Layout {
    Cursor first;
    Step next_line;
    int run;
    int lines;
    /// From an element to one that is read a little later. It skips the gaps between lines.
    Step ahead;
    /// From this position in a run, that element lies one line further on, at `wrapped_ahead`.
    int wrap;
    Step wrapped_ahead;
  };
  static HWY_INLINE Layout layout_of(const TermBlock& block) {
    constexpr int distance = tuning::host_prefetch_bytes / element_bytes;
    const auto step = [&](int lines, int elements) HWY_ATTR {
      return Step{lines * block.x.pitch + elements * element_bytes,
                  lines * block.y.pitch + elements * element_bytes};
    };
    const int lines = distance / block.run;
    const int elements = distance % block.run;
    return {{block.x.first, block.y.first},
            step(1, 0),
            block.run,
            block.lines,
            step(lines, elements),
            block.run - elements,
            step(lines + 1, elements - block.run)};
  }

  static HWY_INLINE void prefetch(Cursor at) {
    __builtin_prefetch(at.x);
    if constexpr (IsDot) __builtin_prefetch(at.y);
  }

  static HWY_INLINE Sum sum_of_vector(Cursor at) {
    if constexpr (IsDot) return Sum::of(load_widened<Type>(at.x), load_widened<Type>(at.y));
    return Sum::of(load_widened<Type>(at.x));
  }

  static HWY_INLINE void add_vector(Sum& sum, Cursor at) {
    if constexpr (IsDot) return sum.add(load_widened<Type>(at.x), load_widened<Type>(at.y));
    sum.add(load_widened<Type>(at.x));
  }

  static HWY_INLINE Sum sum_of_band(Cursor at, Step step, int vectors) {
    Sum sum = sum_of_vector(at);
    for (int i = 1; i < vectors; ++i) add_vector(sum, at.moved(step, i));
    return sum;
  }

  /// The sum of one line, spread over the lanes. It starts with the last vector, less the lanes
  /// that the other vectors cover.
  static HWY_INLINE Sum sum_of_line(Cursor at, const Layout& layout) {
    const int others = static_cast<int>(static_cast<unsigned>(layout.run - 1) / lanes);
    const auto is_covered = hn::FirstN(Doubles(), (others + 1) * lanes - layout.run);
    const Cursor last = at.moved(next_element, layout.run - lanes);
    Sum sum = sum_of_vector(last);
    for (Vector& word : sum.words) word = hn::IfThenZeroElse(is_covered, word);

    for (int i = 0; i < others / band; ++i, at = at.moved(next_vector, band)) {
      for (int byte = 0; byte < band * vector_bytes; byte += tuning::cache_line_bytes) {
        prefetch(at.moved(layout.ahead).moved({byte, byte}));
      }
      sum.merge(sum_of_band(at, next_vector, band));
    }
    prefetch(at.moved(layout.ahead));
    for (int i = 0; i < others % band; ++i) add_vector(sum, at.moved(next_vector, i));
    return sum;
  }

  /// Adds up the lanes of each of `Count` sums. Once there is one for each lane, lane i of the
  /// result is the total of sum i.
  template <int Count = lanes>
  static HWY_INLINE Sum totals_of(const Sum* sums) {
    if constexpr (Count == 1) {
      // GCC copies a whole struct in 16-byte pieces, which stalls the loads that follow.
      Sum copy;
      for (int i = 0; i < word_count; ++i) copy.words[i] = hn::BitCast(Doubles(), sums->words[i]);
      return copy;
    } else {
      const Sum first = totals_of<Count / 2>(sums);
      const Sum second = totals_of<Count / 2>(sums + Count / 2);
      Sum even;
      Sum odd;
      for (int i = 0; i < word_count; ++i) {
        even.words[i] = ConcatEven(Doubles(), second.words[i], first.words[i]);
        odd.words[i] = ConcatOdd(Doubles(), second.words[i], first.words[i]);
      }
      even.merge(odd);
      return even;
    }
  }

  static HWY_NOINLINE void add_rows(const TermBlock& block, SumsTarget target) {
    const Layout layout = layout_of(block);
    Cursor at = layout.first;
    for (int line = 0; line < layout.lines; line += lanes) {
      std::array<Sum, lanes> rows;
      const int count = std::min(lanes, layout.lines - line);
      for (int i = 0; i < count; ++i, at = at.moved(layout.next_line)) {
        rows[i] = sum_of_line(at, layout);
      }
      for (int i = count; i < lanes; ++i) rows[i] = empty_sum<Sum>();
      accumulate(totals_of(rows.data()), target, line);
    }
  }

  static HWY_NOINLINE void add_whole(const TermBlock& block, SumsTarget target) {
    const Layout layout = layout_of(block);
    std::array<Sum, lanes> rows;
    for (Sum& row : rows) row = empty_sum<Sum>();
    for (int line = 0; line < layout.lines; ++line) {
      rows[0].merge(sum_of_line(layout.first.moved(layout.next_line, line), layout));
    }
    accumulate(totals_of(rows.data()), target, 0);
  }

  /// Adds a band of lines, which are `step` apart, to the sums of every column. Those of the last
  /// vector are in `last`.
  static HWY_INLINE void add_band_of_lines(Cursor at, Step step, int lines, const Layout& layout,
                                           SumsTarget target, Sum& last) {
    const int last_column = layout.run - lanes;
    for (int column = 0; column < last_column; column += lanes) {
      const Cursor top = at.moved(next_element, column);
      if (column * element_bytes % tuning::cache_line_bytes == 0) {
        const Cursor later = top.moved(column < layout.wrap ? layout.ahead : layout.wrapped_ahead);
        for (int i = 0; i < lines; ++i) prefetch(later.moved(step, i));
      }
      accumulate(sum_of_band(top, step, lines), target, column);
    }
    last.merge(sum_of_band(at.moved(next_element, last_column), step, lines));
  }

  /// A band takes one line from each part of the block. Where lines follow each other in memory,
  /// each part is then read as one long stream, which is what memory serves fastest. A column that
  /// two vectors cover is summed by both, and the last vector's sum is kept.
  static HWY_NOINLINE void add_columns(const TermBlock& block, SumsTarget target) {
    const Layout layout = layout_of(block);
    const int bands = layout.lines / band;
    const Step next_part{bands * layout.next_line.x, bands * layout.next_line.y};
    const int end = target.start + layout.run;
    // The other kernels read the sums in whole vectors.
    if (target.is_first) store_sum(empty_sum<Sum>(), target.sums, end);
    Sum last = target.is_first ? empty_sum<Sum>() : load_sum<Sum>(target.sums, end - lanes);
    for (int line = 0; line < bands; ++line, target.is_first = false) {
      add_band_of_lines(layout.first.moved(layout.next_line, line), next_part, band, layout, target,
                        last);
    }
    if (const int rest = layout.lines % band; rest > 0) {
      add_band_of_lines(layout.first.moved(next_part, band), layout.next_line, rest, layout, target,
                        last);
    }
    store_sum(last, target.sums, end - lanes);
  }
};

/// Adds a block of float64 with the second of these summations, and any other with the first.
template <class NarrowSum, class WideSum>
void add_block(const TermBlock& block, SumsTarget target) {
  with_float_dtype(block.dtype, [&]<Dtype Type>() HWY_ATTR {
    using Sum = std::conditional_t<Type == Dtype::float64, WideSum, NarrowSum>;
    block.y.first != nullptr ? BlockLoops<Sum, Type, true>::add(block, target)
                             : BlockLoops<Sum, Type, false>::add(block, target);
  });
}

}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

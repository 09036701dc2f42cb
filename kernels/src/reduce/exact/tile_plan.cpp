#include "reduce/exact/tile_plan.hpp"

#include <algorithm>
#include <cstdlib>

#include "common/indexer.hpp"

namespace strideguard::detail {
namespace {

/// An axis of a reduction, whether of terms or of outputs.
struct AnyAxis : Axis<2> {
  bool is_reduced = false;
  std::size_t index = 0;  ///< Among those of its kind.

  bool is(const AnyAxis& other) const {
    return is_reduced == other.is_reduced && index == other.index;
  }
};

class TilePlanner {
 public:
  TilePlanner(const Reduction& reduction, const tuning::ExactTiles& tuning)
      : reduction_(reduction), tuning_(tuning), inputs_(reduction.distinct_inputs()) {}

  /// Finds two axes along which the inputs are dense, each along at least one.
  bool choose_axes() {
    const std::size_t larger = inputs_ == 2 && footprint(1) > footprint(0) ? 1 : 0;
    const AnyAxis first = densest(larger);
    if (!is_close(first, larger)) return false;
    const std::size_t other = inputs_ - 1 - larger;
    const bool is_crossed = first.strides[other] != 0 && !is_close(first, other);
    const AnyAxis second = is_crossed ? densest(other) : companion_of(first);
    if (is_crossed && !is_close(second, other)) return false;
    axes_ = first.is_reduced ? std::array{first, second} : std::array{second, first};
    rows_are_dense_ = !first.is_reduced || is_crossed;
    terms_are_dense_ = first.is_reduced || is_crossed;
    return axes_[along_terms].is_reduced;
  }

  const AnyAxis& rows() const { return axes_[along_rows]; }

  /// A tile of about this many bytes of input.
  ExactTiles plan(std::int64_t bytes) const {
    ExactTiles tiles;
    tiles.extents = {axes_[along_terms].size, rows().size};
    tiles.rows_are_reduced = rows().is_reduced;
    tiles.threads = tuning_.threads;
    tiles.across = !terms_are_dense_;
    choose_sizes(tiles, std::max<std::int64_t>(bytes / position_bytes(), 1));
    for (std::size_t input = 0; input < inputs_; ++input) {
      InputLines& lines = tiles.inputs[input] = lay_out(input, tiles);
      lines.shared_offset = static_cast<int>(round_up(tiles.shared_bytes, lines.period));
      tiles.shared_bytes = lines.shared_offset + lines.period - tuning::vector_bytes;
      const std::int64_t last = std::int64_t{lines.lines(tiles.sizes) - 1} * lines.shared_pitch;
      tiles.shared_bytes += static_cast<int>(round_up(last, tuning::vector_bytes)) +
                            lines.vectors * tuning::vector_bytes;
    }
    if (inputs_ == 1) tiles.inputs[1] = tiles.inputs[0];
    return tiles;
  }

  /// The bytes that each position of a tile brings in. A broadcast input brings few.
  std::int64_t position_bytes() const {
    std::int64_t bytes = 0;
    for (std::size_t input = 0; input < inputs_; ++input) {
      const auto repeats = [&](const AnyAxis& axis) {
        return axis.size > 1 && axis.strides[input] == 0;
      };
      if (std::ranges::none_of(axes_, repeats)) bytes += std::abs(densest(input).strides[input]);
    }
    return std::max<std::int64_t>(bytes, info(reduction_.input_dtypes[0]).size);
  }

  Axes<4> walk(const ExactTiles& tiles) const {
    Axes<4> walk;
    for (std::size_t index = 0; index < reduction_.reduced.size(); ++index) {
      const AnyAxis axis = reduced(index);
      const bool is_terms = axis.is(axes_[along_terms]);
      const bool is_rows = axis.is(rows());
      const std::int64_t step = is_terms ? tiles.sizes[0] : is_rows ? tiles.sizes[1] : 1;
      if (step >= axis.size) continue;
      walk.push_back({ceil_div(axis.size, step),
                      {axis.strides[0] * step, axis.strides[1] * step, is_terms ? step : 0,
                       is_rows ? step : 0}});
    }
    if (walk.empty()) walk.emplace_back();
    return walk;
  }

 private:
  AnyAxis reduced(std::size_t index) const { return {reduction_.reduced[index], true, index}; }
  AnyAxis kept(std::size_t index) const {
    const Axis<4>& axis = reduction_.outputs[index];
    return {{axis.size, {axis.strides[0], axis.strides[1]}}, false, index};
  }
  template <class Visit>
  void for_each_axis(const Visit& visit) const {
    for (std::size_t i = 0; i < reduction_.reduced.size(); ++i) visit(reduced(i));
    for (std::size_t i = 0; i < reduction_.outputs.size(); ++i) visit(kept(i));
  }

  /// The elements of an input, counting those that are broadcast once.
  std::int64_t footprint(std::size_t input) const {
    std::int64_t count = 1;
    for_each_axis([&](const AnyAxis& axis) { count *= axis.strides[input] != 0 ? axis.size : 1; });
    return count;
  }

  AnyAxis densest(std::size_t input) const {
    AnyAxis best = reduced(0);
    for_each_axis([&](const AnyAxis& axis) {
      const std::int64_t stride = std::abs(axis.strides[input]);
      const std::int64_t least = std::abs(best.strides[input]);
      if (stride != 0 && (least == 0 || stride < least)) best = axis;
    });
    return best;
  }

  /// Whether a line may run along this axis. Its gaps are then copied too.
  bool is_close(const AnyAxis& axis, std::size_t input) const {
    return axis.strides[input] != 0 && std::abs(axis.strides[input]) <= tuning_.max_step_bytes;
  }

  /// The other axis of a tile, where one axis serves both inputs.
  AnyAxis companion_of(const AnyAxis& dense) const {
    if (!dense.is_reduced) return reduced(0);
    const AnyAxis outputs = kept(0);
    if (reduction_.reduced.size() == 1) return outputs;
    const AnyAxis next = reduced(dense.index == 0 ? 1 : 0);
    if (outputs.size == 1 || spacing(outputs) >= spacing(next)) return next;
    // Neighbouring outputs make one long line, but each needs an enclosure in each of its chunks.
    const std::int64_t run_bytes = dense.size * spacing(dense);
    const std::int64_t in_tile = ceil_div(tuning_.bytes, dense.size * reduction_.term_bytes());
    const std::int64_t band_count = ceil_div(count_positions(reduction_.outputs), in_tile);
    const bool pays =
        band_count >= tuning_.min_joined_bytes / (reduction_.terms() * reduction_.term_bytes());
    return pays || run_bytes < tuning_.min_lone_line_bytes ? outputs : next;
  }

  /// The rows that make lines along them long enough, or that pay for an input which they share.
  std::int64_t wanted_rows() const {
    if (rows_are_dense_) {
      const std::int64_t bytes =
          terms_are_dense_ ? tuning_.crossed_line_bytes : tuning_.column_line_bytes;
      return std::max<std::int64_t>(bytes / info(reduction_.input_dtypes[0]).size, 1);
    }
    const bool share = rows().strides[0] == 0 || (inputs_ == 2 && rows().strides[1] == 0);
    return share ? tuning_.sharing_rows : 1;
  }

  void choose_sizes(ExactTiles& tiles, std::int64_t positions) const {
    const auto [terms, rows] = tiles.extents;
    // Seats come in powers of two, so a tile of whole rows may be a third over its size.
    const std::int64_t whole_rows = std::max<std::int64_t>(positions * 4 / 3 / terms, 1);
    const auto fitting = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(whole_rows));
    const std::int64_t wanted = std::max(fitting, std::min(wanted_rows(), positions));
    tiles.seats = round_up_to_power_of_two(std::min(rows, wanted), tiles.threads);
    std::int64_t tile_rows = std::min<std::int64_t>(tiles.seats, rows);
    std::int64_t tile_terms = terms;
    if (tile_rows > whole_rows || terms > positions * 4 / 3) {
      const std::int64_t even = ceil_div(terms, ceil_div(terms * tile_rows, positions));
      const auto step = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(even / 4));
      tile_terms = std::min(terms, round_up(even, std::min(step, tuning::tile_term_step)));
    } else if (tiles.lanes() == 1 && (tiles.rows_are_reduced || reduction_.reduced.size() == 1)) {
      constexpr std::int64_t together = tuning::tile_rounds_at_once;
      if (whole_rows >= together * tiles.seats) {
        const std::int64_t rounds = positions / (terms * tiles.seats) / together * together;
        tile_rows =
            std::min(rows, std::clamp<std::int64_t>(rounds, together, tuning::max_tile_rounds) *
                               tiles.seats);
      }
    }
    tiles.sizes = {static_cast<int>(tile_terms), static_cast<int>(tile_rows)};
  }

  /// How many times over the busiest bank of shared memory is asked when a warp loads its terms.
  static int bank_turns(const InputLines& lines, TileAxis outer, int pitch,
                        const ExactTiles& tiles) {
    constexpr int warp = tuning::warp_threads;
    constexpr int bank_bytes = 4;
    const int inner_threads = std::min(tiles.across ? tiles.seats : tiles.lanes(), warp);
    const bool is_inner = (outer == along_rows) == tiles.across;
    const int line_count = is_inner ? inner_threads : warp / inner_threads;
    const int bytes = (warp / line_count - 1) * std::abs(lines.strides[1 - outer]) + 1;
    std::array<int, warp> asked{};
    int next_word = 0;
    for (int line = 0; line < line_count; ++line) {
      const int last = (line * pitch + bytes - 1) / bank_bytes;
      for (int word = std::max(line * pitch / bank_bytes, next_word); word <= last; ++word) {
        ++asked[word % warp];
      }
      next_word = last + 1;
    }
    return std::ranges::max(asked);
  }

  InputLines lay_out(std::size_t input, const ExactTiles& tiles) const {
    constexpr int vector = tuning::vector_bytes;
    InputLines lines{.element_bytes = static_cast<int>(info(reduction_.input_dtypes[input]).size)};
    const auto stride = [&](int axis) {
      return tiles.sizes[axis] > 1 ? axes_[axis].strides[input] : 0;
    };
    const TileAxis outer = std::abs(stride(0)) > std::abs(stride(1)) ? along_terms : along_rows;
    lines.strides[1 - outer] = static_cast<int>(stride(1 - outer));
    const std::int64_t pitch = stride(outer);
    const std::int64_t alignment = line_alignment(input, tiles);
    const auto count_vectors = [&](std::int64_t aligned_to) {
      return static_cast<int>(
          ceil_div(lines.line_bytes(tiles.sizes) + vector - lesser(aligned_to, vector), vector));
    };
    const int free_turns = tuning_.free_bank_turns * lines.element_bytes / 2;

    // Lines that follow each other closely make one, unless padding between them saves banks.
    const bool may_join = std::abs(pitch) <= lines.line_bytes(tiles.sizes) + tuning_.max_step_bytes;
    int turns = may_join ? bank_turns(lines, outer, static_cast<int>(std::abs(pitch)), tiles) : 0;
    // Separate lines are slower to copy, and short ones much slower.
    const bool pads = turns > 2 * free_turns && std::abs(pitch) >= tuning_.min_lone_line_bytes;
    if (!may_join || pads) {
      lines.vectors = count_vectors(lowest_bit(alignment | pitch));
      const auto skew = static_cast<int>(pitch & (vector - 1));
      const int least = skew == 0 ? lines.vectors * vector : lines.line_bytes(tiles.sizes) + vector;
      const int first = least + ((skew - least) & (vector - 1));
      for (int padded = first; padded < first + tuning::shared_row_bytes; padded += vector) {
        const int padded_turns = bank_turns(lines, outer, padded, tiles);
        if (turns != 0 && padded_turns >= turns) continue;
        turns = padded_turns;
        lines.shared_pitch = padded;
        if (turns <= free_turns) break;
      }
    }
    if (lines.shared_pitch != 0) {
      lines.lines_axis = outer;
      lines.pitch = pitch;
    } else {
      lines.strides[outer] = static_cast<int>(pitch);
      lines.vectors = count_vectors(alignment);
      if (alignment < tuning::gpu_cache_line_bytes) lines.period = tuning::gpu_cache_line_bytes;
    }
    return lines;
  }

  /// What the address of each tile's first line is sure to be a multiple of, up to a cache line.
  std::int64_t line_alignment(std::size_t input, const ExactTiles& tiles) const {
    auto bits =
        reinterpret_cast<std::uintptr_t>(reduction_.inputs[input]) | tuning::gpu_cache_line_bytes;
    for_each_axis([&](const AnyAxis& axis) {
      const int step = axis.is(axes_[0]) ? tiles.sizes[0] : axis.is(axes_[1]) ? tiles.sizes[1] : 1;
      // A line that runs backwards starts at its last element.
      if (axis.strides[input] < 0) bits |= axis.strides[input];
      if (step < axis.size) bits |= axis.strides[input] * step;
    });
    return lowest_bit(bits);
  }

  const Reduction& reduction_;
  const tuning::ExactTiles& tuning_;
  std::size_t inputs_;
  std::array<AnyAxis, 2> axes_;
  bool terms_are_dense_ = false;
  bool rows_are_dense_ = false;
};

}  // namespace

std::optional<ExactTiles> plan_exact_tiles(Reduction& reduction, const GpuTraits& gpu,
                                           const tuning::ExactTiles& tuning) {
  const std::int64_t outputs = count_positions(reduction.outputs);
  const std::int64_t positions = outputs * reduction.terms();
  if (positions < tuning.min_positions || !fits_narrow_index(reduction.outputs) ||
      reduction.reduced.size() > max_axes<NarrowIndex>) {
    return std::nullopt;
  }
  TilePlanner planner(reduction, tuning);
  if (!planner.choose_axes()) return std::nullopt;

  // A small reduction takes smaller tiles, so that it still has some for every multiprocessor. It
  // does not cut an output for that, since merging would cost more.
  const std::int64_t wanted = std::max(positions / tuning.enough_tiles, reduction.terms());
  const std::int64_t most =
      lesser(tuning.bytes,
             gpu.shared_bytes / tuning::exact_tile_resident_blocks - tuning::reserved_shared_bytes);
  std::int64_t bytes = std::clamp(lesser(wanted, most) * planner.position_bytes(), most / 8, most);
  ExactTiles tiles = planner.plan(bytes);
  while (tiles.shared_bytes > tuning::max_shared_bytes) {
    bytes = bytes * 3 / 4;
    if (bytes == 0) return std::nullopt;
    tiles = planner.plan(bytes);
  }
  tiles.walk = planner.walk(tiles);
  const std::int64_t run = tiles.rows_are_reduced ? 1 : tiles.extents[along_rows];
  tiles.bands = outputs / run * ceil_div(run, tiles.band_outputs());
  const std::int64_t tile_positions = std::int64_t{tiles.sizes[0]} * tiles.sizes[1];
  const bool is_worth_a_block = tile_positions * planner.position_bytes() * 4 >= bytes;
  if (!is_worth_a_block || tiles.bands * count_positions(tiles.walk) > INT32_MAX) {
    return std::nullopt;
  }
  if (!tiles.rows_are_reduced) {
    std::swap(reduction.outputs.front(), reduction.outputs[planner.rows().index]);
  }
  return tiles;
}

std::int64_t count_tile_chunks(const ExactTiles& tiles, std::int64_t most, const GpuTraits& gpu,
                               const tuning::ExactTiles& tuning) {
  const std::int64_t in_band = count_positions(tiles.walk);
  most = std::min(most, in_band);
  if (most == 1) return 1;

  // A wave is the blocks that run at once. Time is counted in tiles, as a whole wave reads them.
  const int block_bytes = tiles.shared_bytes + tuning::reserved_shared_bytes;
  const int resident =
      std::clamp(gpu.shared_bytes / block_bytes, 1, tuning::exact_tile_resident_blocks);
  const std::int64_t wave = std::int64_t{gpu.multiprocessors} * resident;
  const auto in_tiles = [&](std::int64_t bytes) {
    return static_cast<double>(bytes) / block_bytes;
  };
  const auto time_of = [&](std::int64_t chunks) {
    const auto [whole_waves, rest] = std::div(tiles.bands * chunks, wave);
    const double share = static_cast<double>(rest) / static_cast<double>(wave);
    const double last_wave =
        rest == 0 ? 0 : tuning::least_wave_time + (1 - tuning::least_wave_time) * share;
    const double partials =
        chunks > 1 ? in_tiles(std::int64_t{tuning::chunk_total_bytes} * tiles.band_outputs()) : 0;
    const double block = static_cast<double>(in_band) / static_cast<double>(chunks) + partials +
                         tuning::block_start_time;
    return (static_cast<double>(whole_waves) + last_wave + tuning::ragged_end_time) * block +
           (chunks > 1 ? in_tiles(tuning.merging_bytes) : 0);
  };

  const std::int64_t least = std::min(ceil_div(in_band, tuning.max_chunk_tiles), most);
  std::int64_t best = least;
  for (int more = 1; more <= tuning::max_further_waves; ++more) {
    const std::int64_t waves = tiles.bands * least / wave + more;
    const std::int64_t chunks = std::clamp(waves * wave / tiles.bands, least, most);
    if (time_of(chunks) < time_of(best)) best = chunks;
  }
  return best;
}

}  // namespace strideguard::detail

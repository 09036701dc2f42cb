#include "ptx_walk.hpp"

#include <algorithm>
#include <map>
#include <sstream>
#include <stdexcept>

namespace strideguard::oracle {

struct PtxProgram {
  /// The number of a register, or else a constant. An address has both.
  struct Source {
    int slot = -1;
    std::uint64_t constant = 0;
  };
  struct Line {
    std::string text;
    std::vector<std::string> parts;  ///< Of the opcode.
    std::vector<Source> sources;     ///< The operands, with each list spelt out.
    Source guard;
    bool is_negated = false;

    bool has(const std::string& part) const { return std::ranges::count(parts, part) > 0; }
  };

  std::vector<Line> lines;
  std::map<std::string, int> slots;  ///< Of registers, parameters, labels and variables alike.
  std::map<int, std::size_t> labels;

  int slot(const std::string& name) { return slots.try_emplace(name, slots.size()).first->second; }
};

namespace {

__extension__ using Signed = __int128;
using Line = PtxProgram::Line;

PtxProgram::Source source_of(const std::string& word, PtxProgram& program) {
  if (word.starts_with("0f") || word.starts_with("0d"))
    return {-1, std::stoull(word.substr(2), nullptr, 16)};
  if (word[0] == '-' || std::isdigit(word[0]) != 0) return {-1, std::stoull(word, nullptr, 0)};
  const std::size_t plus = word.find('+');
  return {program.slot(word.substr(0, plus)),
          plus == std::string::npos ? 0 : std::stoull(word.substr(plus + 1))};
}

void add_line(std::string text, PtxProgram& program) {
  Line line{.text = text, .parts = {}, .sources = {}, .guard = {}};
  std::ranges::replace_if(
      text, [](char c) { return std::string_view(",;[]{}").find(c) != std::string_view::npos; },
      ' ');
  std::istringstream words(text.substr(0, text.find("//")));
  std::string word;
  if (!(words >> word) || word[0] == '.') return;
  if (word.ends_with(':')) {
    program.labels[program.slot(word.substr(0, word.size() - 1))] = program.lines.size();
    return;
  }
  if (word[0] == '@') {
    line.is_negated = word[1] == '!';
    line.guard.slot = program.slot(word.substr(word.find('%')));
    words >> word;
  }
  std::istringstream opcode(word);
  while (std::getline(opcode, word, '.')) line.parts.push_back(word);
  while (words >> word) line.sources.push_back(source_of(word, program));
  program.lines.push_back(std::move(line));
}

struct Cell {
  std::uint64_t bits = 0;
  int pointer = -1;  ///< The parameter that it points into.
};

int width_of_type(const std::string& type) {
  return type == "pred" ? 1 : std::stoi(type.substr(1));
}

/// The number that the low bits of a cell stand for in a type.
Signed as(const std::string& type, std::uint64_t bits) {
  const int unused = 64 - width_of_type(type);
  if (type[0] == 's') return static_cast<std::int64_t>(bits << unused) >> unused;
  return bits << unused >> unused;
}

class Thread {
 public:
  Thread(const PtxProgram& program, const WalkedLaunch& launch, Touch place,
         std::vector<Cell> cells, Walk& walk)
      : program_(program), launch_(launch), place_(place), cells_(std::move(cells)), walk_(walk) {}

  void run(std::int64_t& steps) {
    for (std::size_t next = 0; next < program_.lines.size() && walk_.gave_up.empty();) {
      const Line& line = program_.lines[next++];
      const std::string& name = line.parts[0];
      if (--steps < 0) walk_.gave_up = "it takes too long";
      if (line.guard.slot >= 0 && ((at(line.guard).bits & 1) != 0) == line.is_negated) continue;
      if (name == "ret") return;
      if (name == "bra") {
        next = program_.labels.at(line.sources[0].slot);
      } else if (name == "ld" || name == "st" || name == "atom" || name == "red") {
        access(line);
      } else if (name != "bar") {
        cells_[line.sources[0].slot] = compute(line);
      }
    }
  }

 private:
  Cell at(const PtxProgram::Source& source) const {
    const Cell base = source.slot < 0 ? Cell{} : cells_[source.slot];
    return {base.bits + source.constant, base.pointer};
  }

  std::uint64_t hash(std::uint64_t value) const {
    return (value + launch_.seed) * 0x9E3779B97F4A7C15 >> 40;
  }

  void access(const Line& line) {
    const std::string& name = line.parts[0];
    const bool has_result = name == "ld" || name == "atom";
    const std::size_t lanes = line.has("v4") ? 4 : line.has("v2") ? 2 : 1;
    const std::int64_t lane_bytes = width_of_type(line.parts.back()) / 8;
    const PtxProgram::Source& source = line.sources[has_result ? lanes : 0];
    const Cell address = at(source);
    if (line.has("param")) {
      cells_[line.sources[0].slot] = {
          static_cast<std::uint64_t>(as(line.parts.back(), address.bits)), address.pointer};
      return;
    }
    for (std::size_t i = 0; has_result && i < lanes; ++i)
      cells_[line.sources[i].slot] = {hash(address.bits + i * lane_bytes) % 8};
    if (line.has("shared")) return;
    if (address.pointer < 0) {
      ++walk_.untracked;
      return;
    }
    Touch& touch = walk_.touches.emplace_back(place_);
    touch.pointer = address.pointer;
    touch.offset = static_cast<std::int64_t>(address.bits - launch_.arguments[address.pointer]);
    touch.width = touch.align = lane_bytes * static_cast<std::int64_t>(lanes);
    touch.kind = name == "ld"   ? Touch::Kind::load
                 : name == "st" ? Touch::Kind::store
                                : Touch::Kind::atomic;
    touch.address_id = source.slot;
  }

  static bool compare(const std::string& relation, Signed a, Signed b) {
    const std::map<std::string, bool> results{{"eq", a == b}, {"ne", a != b}, {"lt", a < b},
                                              {"le", a <= b}, {"gt", a > b},  {"ge", a >= b}};
    return results.at(relation);
  }

  Cell compute(const Line& line) {
    const std::string& name = line.parts[0];
    const std::string& type = line.parts.back();
    const auto cell = [&](std::size_t i) {
      return i < line.sources.size() ? at(line.sources[i]) : Cell{};
    };
    if (name == "selp") return cell((cell(3).bits & 1) != 0 ? 1 : 2);
    if (name == "cvta" || (name == "mov" && line.sources.size() == 2)) return cell(1);
    if (type[0] == 'f' || line.has("f32")) return {hash(cell(1).bits + 3 * cell(2).bits)};
    if (name == "mov") {  // Two halves and a whole, in one order or the other.
      if (line.text.find('{') > line.text.find(','))
        return {cell(1).bits << 32 >> 32 | cell(2).bits << 32};
      cells_[line.sources[1].slot] = {cell(2).bits >> 32};
      return {cell(2).bits};
    }
    const Signed result = integer(line, as(type, cell(1).bits), as(type, cell(2).bits),
                                  cell(2).bits, cell(3).bits, cell(4).bits);
    const bool adds = name == "add" || name == "mad";
    const int pointer = adds ? std::max({cell(1).pointer, cell(2).pointer, cell(3).pointer})
                        : name == "sub" && cell(2).pointer < 0 ? cell(1).pointer
                                                               : -1;
    return {static_cast<std::uint64_t>(result), pointer};
  }

  Signed integer(const Line& line, Signed a, Signed b, std::uint64_t second, std::uint64_t c,
                 std::uint64_t d) {
    const std::string& name = line.parts[0];
    const int width = width_of_type(line.parts.back());
    const auto count = static_cast<int>(std::min<Signed>(as("u32", second), width));
    __extension__ const auto product = static_cast<unsigned __int128>(a) * b;
    if (name == "add") return a + b;
    if (name == "sub") return a - b;
    if (name == "mul" || name == "mad")
      return static_cast<std::uint64_t>(line.has("hi") ? product >> width : product) + c;
    if (name == "div" || name == "rem") {
      if (b == 0) walk_.gave_up = "it divides by zero";
      return b == 0 ? 0 : name == "div" ? a / b : a % b;
    }
    if (name == "shl") return a << count;
    if (name == "shr") return a >> count;
    if (name == "and") return a & b;
    if (name == "or") return a | b;
    if (name == "xor") return a ^ b;
    if (name == "not") return ~a;
    if (name == "neg") return -a;
    if (name == "abs") return a < 0 ? -a : a;
    if (name == "min") return std::min(a, b);
    if (name == "max") return std::max(a, b);
    if (name == "cvt") return as(line.parts[1], static_cast<std::uint64_t>(a));
    if (name == "setp" && line.parts.size() == 3) return compare(line.parts[1], a, b) ? 1 : 0;
    if (name == "bfe")
      return as(line.parts.back()[0] + std::to_string(c), static_cast<std::uint64_t>(a >> count));
    if (name == "bfi") {
      const Signed mask = ((Signed{1} << d) - 1) << c;
      return (b & ~mask) | (a << c & mask);
    }
    throw std::invalid_argument("the walker does not know " + line.text);
  }

  const PtxProgram& program_;
  const WalkedLaunch& launch_;
  Touch place_;
  std::vector<Cell> cells_;
  Walk& walk_;
};

Triple nth_of(std::int64_t number, const Triple& extent) {
  return {number % extent[0], number / extent[0] % extent[1], number / extent[0] / extent[1]};
}

}  // namespace

PtxWalker::PtxWalker(std::string_view ptx, const std::string& kernel,
                     std::vector<ParameterKind> parameters)
    : parameters_(std::move(parameters)) {
  const std::size_t begin = ptx.find("\n{", ptx.find(".entry " + kernel + "("));
  std::istringstream lines(std::string(ptx.substr(begin, ptx.find("\n}", begin) - begin)));
  PtxProgram program;
  // The first slots are the parameters, and then the ids and the sizes.
  for (std::size_t i = 0; i < parameters_.size(); ++i)
    program.slot(kernel + "_param_" + std::to_string(i));
  for (const char* name : {"%tid.", "%ctaid.", "%ntid.", "%nctaid."}) {
    for (const char axis : {'x', 'y', 'z'}) program.slot(std::string(name) + axis);
  }
  for (std::string line; std::getline(lines, line);) add_line(line, program);
  program_ = std::make_shared<const PtxProgram>(std::move(program));
}

Walk PtxWalker::walk(const WalkedLaunch& launch) const {
  Walk walk;
  std::int64_t steps = launch.step_limit;
  const auto volume = [](const Triple& extent) { return extent[0] * extent[1] * extent[2]; };
  const std::int64_t threads = volume(launch.block);
  for (std::int64_t each = 0; each < threads * volume(launch.grid) && walk.gave_up.empty();
       ++each) {
    const Touch place{.block = nth_of(each / threads, launch.grid),
                      .thread = nth_of(each % threads, launch.block)};
    std::vector<Cell> cells;
    cells.reserve(parameters_.size());
    for (const ParameterKind kind : parameters_) {
      cells.push_back({static_cast<std::uint64_t>(launch.arguments[cells.size()]),
                       kind == ParameterKind::pointer ? static_cast<int>(cells.size()) : -1});
    }
    for (const Triple& ids : {place.thread, place.block, launch.block, launch.grid}) {
      for (const std::int64_t id : ids) cells.push_back({static_cast<std::uint64_t>(id)});
    }
    cells.resize(program_->slots.size());
    Thread(*program_, launch, place, std::move(cells), walk).run(steps);
  }
  return walk;
}

}  // namespace strideguard::oracle

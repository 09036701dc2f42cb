#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <strideguard/detail/decide.hpp>
#include <strideguard/detail/interpreter.hpp>

// The journal is what python -m strideguard knows of a program. It lies in memory that all the
// program's processes share, so a child that is killed loses nothing, and nothing has to be merged.
//
// It has a *row* of counts for each kernel, and a list of *events*, each a line of JSON. An event
// names a row, or describes a finding. _watch/journal.py reads both.

namespace strideguard::python {

/// The cells of a row. Each launch is counted in exactly one of those up to `declared`.
enum class Count : std::uint8_t {
  wrong,
  suspect,
  waived,
  undecided,
  safe,
  declared,  ///< It has no code, and meets its contract.
  refused,
  repaired,
  copied_bytes,
  failed,  ///< Launches with a finding that is neither waived nor repaired.
  latest,  ///< The higher this is, the later a launch ran that was not proved.
};

enum class Fate : std::uint8_t { ran, refused, repaired };

struct PythonLine {
  /// For the end of a headline: " (train.py:8)", or nothing if the line is not known.
  std::string suffix() const;

  std::string file{};
  int line = 0;
};

/// Whether this process has a journal. Nothing below may be used until it has.
bool has_journal();

/// The cell in which a launch was counted.
struct Tally {
  /// Counts one more launch there, which has run.
  void add() const;

  std::int64_t row;
  Count count;
};

/// It may be used on any thread, without Python's lock.
class Row {
 public:
  /// With a reason, the row is for launches that could not be judged.
  Row(const std::string& kernel, const PythonLine& defined_at, const std::string& reason);

  void add(Count count, std::int64_t amount = 1) const;
  /// Counts a finding that fails the run.
  void count_failure() const;
  std::int64_t index() const { return index_; }

  struct Launch {
    const detail::Decision* decision = nullptr;
    Count if_no_findings = Count::undecided;
    Fate fate = Fate::ran;
    std::uint64_t code_serial = 0;
  };

  /// Counts a launch. What is new of it is added to the events, and a new finding is printed.
  /// `caller` is called only if there is a finding. If there is none, and nothing is waived, the
  /// result can count the next launch that is like it.
  std::optional<Tally> record(const Launch& launch,
                              const std::function<PythonLine()>& caller = {}) const;

  /// Counts a launch that an extension's own launcher has refused, and reports its errors.
  void record_refusal(const detail::RefusalText& refusal, const PythonLine& line,
                      const std::function<bool(const char* argument)>& is_waived) const;

  /// Adds a sentence about the kernel to the report.
  void note(const std::string& text) const;

 private:
  void describe(const Launch& launch, const PythonLine& line) const;

  struct Entry {
    std::string_view argument, rule, subject, message;
    Verdict verdict;
    bool is_waived;
    bool is_repaired;
  };
  /// Adds a finding to the events. It returns false if that was there already.
  bool write(const Entry& finding, const PythonLine& line) const;

  std::string kernel_;
  std::int64_t index_;
};

}  // namespace strideguard::python

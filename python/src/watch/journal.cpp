#include "journal.hpp"

#include <linux/memfd.h>
#include <nlohmann/json.hpp>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <set>

#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>

#include "observer.hpp"

namespace strideguard::python {
namespace {

using Json = nlohmann::json;

/// The file is sparse, so only what is used takes memory.
struct Journal {
  static constexpr std::int64_t max_rows = 1 << 18;
  static constexpr std::int64_t max_event_bytes = 1 << 28;

  std::atomic<std::int64_t> row_count;
  std::atomic<std::int64_t> event_bytes;
  std::atomic<std::int64_t> failures;
  alignas(64) std::atomic<std::int64_t> clock;
  alignas(64) std::array<std::array<std::atomic<std::int64_t>, 16>, max_rows> rows;
  std::array<char, max_event_bytes> events;
};

Journal* journal = nullptr;

struct Writer {
  std::string family;           ///< See _watch/children.py.
  std::set<std::string> known;  ///< What this process has already written.
};

constinit detail::ProcessState<Writer> writer;

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// An event's bytes are zeros until they are written, so each starts on a line of its own.
void write_event(const Json& event) {
  const std::string line = detail::concat("\n", json_text(event), "\n");
  const std::int64_t at = journal->event_bytes.fetch_add(std::ssize(line));
  if (at + std::ssize(line) <= Journal::max_event_bytes)
    std::memcpy(&journal->events[at], line.data(), line.size());
}

/// Writes the event with its details, unless it was written before with any.
bool write_once(Json event, const Json& details = Json::object()) {
  if (!writer->known.insert(json_text(event)).second) return false;
  event.update(details);
  write_event(event);
  return true;
}

bool is_waived(const detail::Decision& decision) {
  return !decision.waived.empty() ||
         std::ranges::any_of(decision.verdicts.pointers, &detail::PointerVerdict::is_waived);
}

Count count_of(const Row::Launch& launch) {
  const detail::Decision* decision = launch.decision;
  if (decision == nullptr) return launch.if_no_findings;
  if (decision->findings.empty())
    return is_waived(*decision) ? Count::waived : launch.if_no_findings;
  const auto is_wrong = [](const detail::PointerVerdict& each) {
    return each.verdict == Verdict::wrong && !each.is_waived;
  };
  return decision->contract_errors > 0 || std::ranges::any_of(decision->verdicts.pointers, is_wrong)
             ? Count::wrong
             : Count::suspect;
}

/// Makes the journal's file. The Pythons of conda, which are built for an old C library, have no
/// os.memfd_create, and neither may the C library that this is built with.
int create_journal_file(const std::string& name) {
  const auto file = static_cast<int>(syscall(SYS_memfd_create, name.c_str(), MFD_CLOEXEC));
  if (file >= 0 && ftruncate(file, sizeof(Journal)) == 0) return file;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

void open_journal(int file) {
  void* memory = mmap(nullptr, sizeof(Journal), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) throw Error("there is no memory for the report");
  madvise(memory, sizeof(Journal), MADV_DONTDUMP);
  journal = static_cast<Journal*>(memory);
}

/// The events, the cells of each row, and whether any of either did not fit.
nb::tuple read_journal() {
  const std::int64_t bytes = journal->event_bytes;
  const nb::bytes events(journal->events.data(), std::min(bytes, Journal::max_event_bytes));
  const std::int64_t count = journal->row_count;
  std::vector<Sizes> rows;
  for (const auto& row : std::span(journal->rows).first(std::min(count, Journal::max_rows)))
    rows.emplace_back(row.begin(), row.begin() + static_cast<int>(Count::latest) + 1);
  return nb::make_tuple(events, rows,
                        bytes > Journal::max_event_bytes || count > Journal::max_rows);
}

bool fails_at_exit = false;

/// Python settles its exit status before it runs the program's own exit handlers, which may still
/// launch kernels. So the status is changed here, once Python has ended.
void prepare_to_fail_at_exit() {
  const auto change_status = [](int status, void*) {
    if (status != 0 || !fails_at_exit) return;
    std::fflush(nullptr);
    _exit(1);
  };
  on_exit(change_status, nullptr);
}

}  // namespace

std::string PythonLine::suffix() const {
  return file.empty() ? "" : detail::concat(" (", detail::line_text(file, line), ")");
}

bool has_journal() { return journal != nullptr; }

Row::Row(const std::string& kernel, const PythonLine& defined_at, const std::string& reason)
    : kernel_(kernel), index_(std::min(journal->row_count++, Journal::max_rows - 1)) {
  const std::string family = writer->family;
  write_event({{"event", "row"},
               {"row", index_},
               {"kernel", kernel},
               {"file", defined_at.file},
               {"line", defined_at.line},
               {"reason", reason},
               {"family", family}});
}

void Row::add(Count count, std::int64_t amount) const {
  if (has_observer() && is_in_trial) return;
  journal->rows[index_][static_cast<std::size_t>(count)] += amount;
}

void Row::count_failure() const {
  add(Count::failed);
  ++journal->failures;
}

void Row::note(const std::string& text) const {
  write_once({{"event", "note"}, {"row", index_}, {"text", text}});
}

[[gnu::hot]] void Tally::add() const {
  auto& cells = journal->rows[row];
  ++cells[static_cast<std::size_t>(count)];
  if (count < Count::safe) {
    cells[static_cast<std::size_t>(Count::latest)].store(++journal->clock,
                                                         std::memory_order_relaxed);
  }
}

std::optional<Tally> Row::record(const Launch& launch,
                                 const std::function<PythonLine()>& caller) const {
  if (has_observer() && is_in_trial) return std::nullopt;
  const Tally tally{index_, count_of(launch)};
  if (launch.fate == Fate::ran) {
    tally.add();
  } else {
    add(tally.count);
    add(launch.fate == Fate::refused ? Count::refused : Count::repaired);
  }
  if (tally.count < Count::waived && launch.fate != Fate::repaired) count_failure();
  if (launch.decision == nullptr) return tally;
  if (tally.count > Count::waived) {
    if (launch.decision->reported_at == 0 && launch.decision->reported_at.exchange(1) == 0)
      describe(launch, {});
    return tally;
  }
  const PythonLine line = caller();
  const std::size_t mark =
      (std::hash<std::string>()(line.file) + line.line) * 8 + 1 + static_cast<int>(launch.fate);
  if (launch.decision->reported_at.exchange(mark) != mark) describe(launch, line);
  return std::nullopt;
}

void Row::record_refusal(const detail::RefusalText& refusal, const PythonLine& line,
                         const std::function<bool(const char*)>& is_let_through) const {
  if (has_observer() && is_in_trial) return;
  bool fails = false;
  for (const detail::FindingText& each : std::span(refusal.findings, refusal.count)) {
    if (each.severity != to_string(Severity::error)) continue;
    const bool is_excused = is_let_through(each.argument);
    fails |= !is_excused;
    write({each.argument, each.rule, each.subject, each.message, Verdict::wrong, is_excused, false},
          line);
  }
  add(fails ? Count::wrong : Count::waived);
  add(Count::refused);
  if (fails) count_failure();
}

bool Row::write(const Entry& finding, const PythonLine& line) const {
  return write_once({{"event", "finding"},
                     {"row", index_},
                     {"argument", finding.argument},
                     {"rule", finding.rule},
                     {"verdict", to_string(finding.verdict)},
                     {"file", line.file},
                     {"line", line.line},
                     {"waived", finding.is_waived},
                     {"repaired", finding.is_repaired}},
                    {{"subject", finding.subject}, {"message", finding.message}});
}

void Row::describe(const Launch& launch, const PythonLine& line) const {
  const auto add_finding = [&](const Finding& finding, Verdict verdict, bool is_let_through) {
    const bool is_error = verdict >= Verdict::suspect;
    const bool is_repaired = is_error && !is_let_through && launch.fate == Fate::repaired;
    const bool is_new = write({finding.name, to_string(finding.rule), finding.subject,
                               finding.message, verdict, is_let_through, is_repaired},
                              is_error ? line : PythonLine{});
    if (!is_new || !is_error || is_let_through || is_repaired) return;
    const std::string text =
        detail::concat(detail::printable(detail::concat("strideguard: ", kernel_, ": ", verdict,
                                                        " launch", line.suffix())),
                       "\n", render({&finding, 1}), "\n");
    std::fwrite(text.data(), 1, text.size(), stderr);
  };
  const detail::Decision& decision = *launch.decision;
  for (const Finding& each : std::span(decision.findings).first(decision.contract_errors))
    add_finding(each, Verdict::wrong, false);
  for (const Finding& each : decision.waived) add_finding(each, Verdict::wrong, true);
  for (const detail::PointerVerdict& each : decision.verdicts.pointers) {
    if (each.finding) add_finding(*each.finding, each.verdict, each.is_waived);
    write_once({{"event", "pointer"},
                {"row", index_},
                {"code", launch.code_serial},
                {"argument", each.name},
                {"verdict", to_string(each.verdict)},
                {"is_gathered", each.is_gathered}});
  }
}

void bind_journal(nb::module_& module) {
  nb::enum_<Count>(module, "Count")
      .value("WRONG", Count::wrong)
      .value("SUSPECT", Count::suspect)
      .value("WAIVED", Count::waived)
      .value("UNDECIDED", Count::undecided)
      .value("SAFE", Count::safe)
      .value("DECLARED", Count::declared)
      .value("REFUSED", Count::refused)
      .value("REPAIRED", Count::repaired)
      .value("COPIED_BYTES", Count::copied_bytes)
      .value("FAILED", Count::failed)
      .value("LATEST", Count::latest);
  nb::class_<Row>(module, "Row")
      .def("__init__",
           [](Row* self, const std::string& kernel, const nb::bytes& file, int line,
              const std::string& reason) { new (self) Row(kernel, {file.c_str(), line}, reason); })
      .def("add", &Row::add)
      .def("note", &Row::note)
      .def_prop_ro("index", &Row::index)
      .def("count_failure", &Row::count_failure)
      .def("count_unjudged", [](const Row& self) { self.record({}); });
  module.attr("JOURNAL_BYTES") = sizeof(Journal);
  module.def("has_journal", has_journal);
  module.def("create_journal_file", create_journal_file);
  module.def("open_journal", open_journal);
  module.def("read_journal", read_journal);
  module.def("write_event", [](std::string_view event) { return write_once(Json::parse(event)); });
  module.def("failures", [] { return journal->failures.load(); });
  module.def("set_family", [](const std::string& family) { writer->family = family; });
  module.def("prepare_to_fail_at_exit", prepare_to_fail_at_exit);
  module.def("fail_at_exit", [] { fails_at_exit = true; });
}

}  // namespace strideguard::python

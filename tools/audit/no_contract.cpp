#include <array>
#include <map>

#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>
#include <strideguard/validate.hpp>

#include "audit.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

/// The overlaps among the tensors of one storage. Each gets at most one finding.
class SharedStorage {
 public:
  /// Tensors that interleave must be compared pair by pair; this bounds that for a whole file.
  struct Budget {
    std::int64_t pairs = 4'000'000;
    std::int64_t undecided = 200;
  };

  SharedStorage(const Dump& dump, std::vector<TensorReport*> reports, Severity severity)
      : reports_(std::move(reports)), reported_(reports_.size()), severity_(severity) {
    for (const TensorReport* report : reports_) views_.push_back(paper_view(dump, report->tensor));
  }

  void check(Budget& budget) {
    std::vector<const View*> distinct = without_twins();
    detail::for_each_meeting_pair(distinct, [&](std::size_t a, std::size_t b) {
      if (--budget.pairs < 0 || budget.undecided < 0) {
        report(b, severity_,
               "too many tensors share its storage to compare every pair. Their overlap is "
               "undecided, so they count as overlapping.");
        return false;
      }
      if (reported_[b]) return true;
      const Overlap found = overlap(views_[a], views_[b]);
      if (found == Overlap::yes) {
        report(b, severity_,
               concat("it overlaps ", views_[a].name(),
                      " and is not the same view, so a kernel that ", "writes either would race."));
      } else if (found == Overlap::undecided) {
        --budget.undecided;
        report(b, severity_,
               concat("whether it overlaps ", views_[a].name(), " ", detail::undecided_text));
      }
      return true;
    });
  }

 private:
  /// Notes each view that an earlier one equals, and leaves null in its place.
  std::vector<const View*> without_twins() {
    std::map<std::vector<std::int64_t>, std::size_t> first;
    std::vector<const View*> distinct(views_.size());
    for (std::size_t i = 0; i < views_.size(); ++i) {
      const View& view = views_[i];
      if (view.empty()) continue;
      std::vector<std::int64_t> key{static_cast<std::int64_t>(view.address()),
                                    static_cast<std::int64_t>(view.dtype())};
      for (int axis = 0; axis < view.rank(); ++axis) {
        key.push_back(view.shape()[axis]);
        key.push_back(detail::stride_matters(view, axis) ? view.strides()[axis] : 0);
      }
      const auto [twin, added] = first.try_emplace(std::move(key), i);
      if (added) {
        distinct[i] = &view;
      } else {
        report(i, Severity::note,
               concat("it is the same view as ", views_[twin->second].name(),
                      ", which is normal for tied weights or work in place."));
      }
    }
    return distinct;
  }

  void report(std::size_t i, Severity severity, std::string message) {
    reported_[i] = true;
    add_finding(*reports_[i], {.rule = Rule::aliasing,
                               .severity = severity,
                               .message = std::move(message),
                               .fix = "say with --contract which tensors the kernel writes"});
  }

  std::vector<TensorReport*> reports_;
  std::vector<View> views_;
  std::vector<bool> reported_;
  Severity severity_;
};

}  // namespace

void hold_to_contiguous(AuditedFile& file, Severity of_overlap) {
  static const Contract flat_kernel("kernel", {in("tensor")});
  std::vector<std::vector<TensorReport*>> by_storage(file.dump.storages.size());
  for (TensorReport& report : file.report.tensors) {
    if (!report.tensor.strides) continue;
    const View view = paper_view(file.dump, report.tensor);
    for (Finding& finding : validate(flat_kernel, std::array{Argument(view)}, view.device())) {
      add_finding(report, std::move(finding));
    }
    if (report.tensor.storage) by_storage[*report.tensor.storage].push_back(&report);
  }
  SharedStorage::Budget budget;
  for (std::vector<TensorReport*>& sharing : by_storage) {
    if (sharing.size() > 1) SharedStorage(file.dump, std::move(sharing), of_overlap).check(budget);
  }
}

}  // namespace strideguard::audit

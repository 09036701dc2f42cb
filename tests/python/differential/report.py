"""Adds up the outcomes of a run, prints them, and says whether the run has passed."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from textwrap import indent

from .cases import draw_case
from .wrappers import WRAPPERS

# Each column is a heading, a count, and the count of which that is a part.
_COLUMNS = (
    ("wrong: flagged", "wrong flagged", "wrong"),
    ("right: flagged", "right flagged", "right"),
    ("flagged: repaired", "repaired", "flagged"),
    ("contiguous: refused", "contiguous flagged", "contiguous"),
)


@dataclass(frozen=True, order=True)
class Failure:
    wrapper: str
    seed: int
    kind: str
    detail: str

    def __str__(self):
        case = draw_case(WRAPPERS[self.wrapper], self.seed)
        again = f"Run it alone with: --only {self.wrapper} --seed {self.seed} --cases 1"
        body = indent(f"{case}\n{self.detail}\n{again}", "    ")
        return f"{self.wrapper}, seed {self.seed}: {self.kind}\n{body}"


class Report:
    def __init__(self):
        self.failures = []
        self._counts = defaultdict(Counter)

    def add(self, wrapper, seed, outcome):
        self.failures += [Failure(wrapper, seed, *each) for each in outcome.failures]
        self._counts[wrapper].update(["cases", *outcome.counts])
        self._counts[wrapper]["failures"] += len(outcome.failures)

    @property
    def total(self):
        return sum(self._counts.values(), Counter())

    def shortfalls(self):
        """The floors that a run of all wrappers is below.

        Having no failures is not enough, since a guard that refuses every strided call has none,
        and so has any guard if the layouts are too tame.
        """
        total = self.total
        floors = (
            ("calls are wrong without a guard", total["wrong"], "cases", 0.2),
            ("calls are strided and right without a guard", total["right"], "cases", 0.15),
            ("calls are contiguous", total["contiguous"], "cases", 0.05),
            ("right strided calls pass", total["right"] - total["right flagged"], "right", 0.6),
            ("flagged calls are made right by copy", total["repaired"], "flagged", 0.5),
        )
        return [
            f"only {count} of {total[whole]} {words}, which is under {floor:.0%}"
            for words, count, whole, floor in floors
            if count < floor * max(total[whole], 1)
        ]

    def table(self):
        rows = [("wrapper", "cases", *(heading for heading, _, _ in _COLUMNS), "failures")]
        for name, counts in [*sorted(self._counts.items()), ("all", self.total)]:
            shares = [f"{counts[part]}/{counts[whole]}" for _, part, whole in _COLUMNS]
            rows.append((name, str(counts["cases"]), *shares, str(counts["failures"])))
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows
        )

    def examples(self, limit):
        """The first `limit` failures of each kind and wrapper, and how many each kind has."""
        seen, lines = Counter(), []
        for failure in sorted(self.failures):
            seen[failure.wrapper, failure.kind] += 1
            if seen[failure.wrapper, failure.kind] <= limit:
                lines.append(str(failure))
        for kind, count in Counter(each.kind for each in self.failures).most_common():
            wrappers = sum(each == kind for _, each in seen)
            lines.append(f"{kind}: {count}, in {wrappers} of {len(self._counts)} wrappers")
        return "\n".join(lines)

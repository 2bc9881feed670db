"""The tables that set gpuforest beside its peers on the CPU, and the targets that they test."""

from collections.abc import Callable, Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from bench.cpu_libraries import OURS, Result
from bench.tables import ABSENT, duration, markdown, size, times, verdict

STEPS = ("fit", "predict")
FASTEST = "the fastest peer"
# The least speed-up in the geometric mean, and on the worst workload.
TARGETS = {
    ("fit", FASTEST): (3, 2),
    ("fit", "scikit-learn"): (8, None),
    ("predict", FASTEST): (2.5, 1.2),
}


class Comparison(NamedTuple):
    title: str
    shape: str
    max_depth: int | None
    n_trees: int
    exempt: bool
    results: dict[str, Result]  # by library; a peer that cannot do the job is left out

    @property
    def name(self) -> str:
        return f"{self.title}, {self.shape}"

    def speed_up(self, step: str, peer: str) -> float | None:
        seconds = {library: getattr(result, step) for library, result in self.results.items()}
        ours = seconds.pop(OURS)
        theirs = min(seconds.values(), default=None) if peer == FASTEST else seconds.get(peer)
        return theirs and theirs / ours


def at_least(ratio: float, target: float | None, of: str = "") -> str:
    """A cell with the ratio, and its target if it has one."""
    note = f" (target {target}x: {verdict(ratio >= target)})" if target else ""
    return times(ratio) + (of and f" the speed of {of}") + note


def at_most(ratio: float, target: float) -> str:
    return f"{times(ratio)} (at most {target}x: {verdict(ratio <= target)})"


def report(comparisons: Sequence[Comparison], peers: Sequence[str]) -> str:
    summary = ["Step", "Workloads", "Geometric mean", "Worst", "Worst workload"]
    header = ["Workload", "Training data", "Trees", "Fit", *peers, "Predict", *peers]
    header += ["Error", "Peers' errors", "Memory", "Peers' memory"]
    targets = markdown(summary, _summary([each for each in comparisons if not each.exempt], peers))
    return f"{targets}\n\n{markdown(header, (_line(each, peers) for each in comparisons))}"


def _summary(comparisons: Sequence[Comparison], peers: Sequence[str]) -> Iterator[list[object]]:
    for step in STEPS:
        for peer in (FASTEST, *peers):
            ratios = [(r, each.name) for each in comparisons if (r := each.speed_up(step, peer))]
            if not ratios:
                continue
            mean_target, worst_target = TARGETS.get((step, peer), (None, None))
            mean, (worst, name) = geometric_mean(ratio for ratio, _ in ratios), min(ratios)
            cells = at_least(mean, mean_target, peer), at_least(worst, worst_target), name
            yield [step, len(ratios), *cells]


def _line(each: Comparison, peers: Sequence[str]) -> list[object]:
    ours, others = each.results[OURS], [r for name, r in each.results.items() if name != OURS]
    depth = f", depth {each.max_depth}" if each.max_depth else ""
    line: list[object] = [each.title + depth, each.shape, each.n_trees]
    for step in STEPS:
        ratios = (each.speed_up(step, peer) for peer in peers)
        line += [duration(getattr(ours, step)), *(times(r) if r else ABSENT for r in ratios)]
    for field, show in (("error", "{:#.4g}".format), ("peak_bytes", size)):
        line += [show(getattr(ours, field)), _span([getattr(r, field) for r in others], show)]
    return line


def _span(values: Sequence[float], show: Callable[[float], str]) -> str:
    ends = (min(values), max(values)) if values else ()
    return " to ".join(dict.fromkeys(map(show, ends))) or ABSENT

"""Time the CPU engine beside scikit-learn, scikit-learn-intelex and YDF. Linux only.

All get the same tables, settings and cores, each in a fresh process, after a warm-up. The times
include validation, binning and copies. A whole run takes about nine minutes on two cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine
from bench.cpu_libraries import OURS, Result, Settings, measure
from bench.cpu_report import Comparison, at_least, at_most, report
from bench.cpu_workloads import PEERS, WORKLOADS, Workload, generated
from bench.problems import Problem
from bench.tables import as_line, duration, markdown, size, times, verdict

N_ROUNDS = 3
FIRST_FIT = """
import time
start = time.perf_counter()
import numpy, gpuforest
print(time.perf_counter() - start)
X = numpy.random.default_rng(0).normal(size=(2000, 10))
gpuforest.RandomForestClassifier(device="cpu").fit(X, X[:, 0] > X[:, 1])
print(time.perf_counter() - start)
"""
NOTE = (
    "Data without a name is generated. Regression tries every column at each node. Every library "
    "grows the number of trees shown, which is cut down to keep the run short. "
    "Under a peer's name stands its time divided by gpuforest's, or a dash if it cannot do the job."
)


class Bench:
    """Each part yields its text whenever that grows."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options

    def load(self, workload: Workload) -> Problem:
        problem, n = workload.load(), self.options.max_rows
        return problem.moved(lambda rows: rows[:n]) if n else problem

    def settings(self, workload: Workload) -> Settings:
        n_trees = self.options.trees or workload.n_trees
        rule = workload.max_depth, workload.family, workload.criterion, workload.weighted
        return Settings(n_trees, self.options.cores, *rule)

    def chosen(self, *names: str) -> list[Workload]:
        """Those of the named workloads that were asked for, at the default 100 trees."""
        asked = (WORKLOADS[name] for name in names if name in self.options.workloads)
        return [workload._replace(n_trees=100) for workload in asked]

    def peers(self) -> Iterator[str]:
        comparisons = []
        for workload in map(WORKLOADS.__getitem__, self.options.workloads):
            problem, settings = self.load(workload), self.settings(workload)
            libraries = [OURS, *(peer for peer in self.options.peers if peer in workload.peers)]
            results = {library: _logged(library, problem, settings) for library in libraries}
            about = workload.title, _shape(problem), settings.max_depth, settings.n_trees
            comparisons.append(Comparison(*about, workload.exempt, results))
            yield f"{NOTE}\n\n{report(comparisons, self.options.peers)}"

    def deep(self) -> Iterator[str]:
        header = ["Full depth", "Trees", "Measure", OURS, "scikit-learn", "Ratio"]
        rows = []
        for workload in self.chosen("diamonds", "binary"):
            problem, settings = self.load(workload), self.settings(workload)
            ours, peer = (_logged(each, problem, settings, True) for each in (OURS, "scikit-learn"))
            about = f"{workload.title}, {_shape(problem)}", settings.n_trees
            for name, field, show, target in (
                ("peak memory of the fit", "peak_bytes", size, 3),
                ("predict one row", "one_row", _microseconds, 100),
                ("fit", "fit", duration, None),
            ):
                a, b = getattr(ours, field), getattr(peer, field)
                rows.append([*about, name, show(a), show(b), at_least(b / (a or 1), target)])
            yield markdown(header, rows)

    def rows(self) -> Iterator[str]:
        n = self.options.max_rows or 1_000_000
        settings = Settings(self.options.trees or 20, self.options.cores)
        problems = [generated(k, 28, 2) for k in (n // 10, n)]
        header = [f"{settings.n_trees} full trees, 28 columns", f"{n // 10:,} rows", f"{n:,} rows"]
        rows = []
        for label, n_fits in (("fit, best of five", 5), ("first fit, into untouched memory", 1)):
            few, many = _in_turns([(each, settings._replace(n_fits=n_fits)) for each in problems])
            growth = at_most(many.fit / few.fit, 15)
            rows.append([label, duration(few.fit), duration(many.fit), growth])
        growth = at_most(many.peak_bytes / (few.peak_bytes or 1), 11)
        rows.append(["peak memory", size(few.peak_bytes), size(many.peak_bytes), growth])
        yield markdown([*header, "Ratio"], rows)

    def threads(self) -> Iterator[str]:
        header = ["Two threads against one", "Trees", "One", "Two", "Fit", "Predict"]
        rows = []
        for workload in self.chosen("diamonds", "binary", "wide"):
            problem, settings = self.load(workload), self.settings(workload)
            one, two = _in_turns([(problem, settings._replace(n_threads=n)) for n in (1, 2)])
            about = f"{workload.title}, {_shape(problem)}", settings.n_trees
            ratios = at_least(one.fit / two.fit, 1.8), times(one.predict / two.predict)
            rows.append([*about, duration(one.fit), duration(two.fit), *ratios])
            yield markdown(header, rows)

    def start(self) -> Iterator[str]:
        """Time a new process up to the end of a fit, with nothing compiled and again."""
        rows = []
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            for label, target in (("after installing", 20), ("in a later process", 3)):
                command = [sys.executable, "-c", FIRST_FIT]
                imports, whole = map(
                    float, subprocess.check_output(command, env=environment).split()
                )
                met = f"{target} s: {verdict(whole < target)}"
                rows.append([label, duration(whole), duration(imports), met])
        yield markdown(["First fit", "Time", "Of which imports", "Target"], rows)


PARTS = {
    "peers": "Fit and batch prediction",
    "deep": "Memory and one row",
    "rows": "Ten times the rows",
    "threads": "Threads",
    "start": "First fit",
}


def _in_turns(jobs: list[tuple[Problem, Settings]]) -> list[Result]:
    """Return the best figures of each job. They take turns, as a shared core's speed drifts."""
    rounds = [[_logged(OURS, *job) for job in jobs] for _ in range(N_ROUNDS)]
    return [Result(*map(min, *results)) for results in zip(*rounds, strict=True)]


def _logged(library: str, problem: Problem, settings: Settings, one_row: bool = False) -> Result:
    result = measure(library, problem, settings, one_row)
    print(time.strftime("%X"), _shape(problem), library, result, file=sys.stderr, flush=True)
    return result


def _shape(problem: Problem) -> str:
    return "{:,} x {:,}".format(*problem.X.shape)


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    add("--cores", type=int, default=len(os.sched_getaffinity(0)))
    add("--trees", type=int, help="for every workload, in place of its own number")
    add("--max-rows", type=int, help="cut the data short, to rehearse")
    add("--no-first-fit", action="store_true", help="leave out the part that compiles afresh")
    add("--output", type=Path, help="a Markdown file, rewritten after each measurement")
    return parser.parse_args()


def main() -> None:
    options = _parse()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    done = as_line(machine.describe("numba", "scikit-learn", "scikit-learn-intelex", "ydf"))
    print(done)
    for part in options.parts:
        if part == "start" and options.no_first_fit:
            continue
        section = ""
        for text in getattr(Bench(options), part)():
            section = f"\n### {PARTS[part]}\n\n{text}"
            if options.output:
                options.output.write_text(f"{done}\n{section}\n")
        print(section, flush=True)
        done += f"\n{section}"


if __name__ == "__main__":
    main()

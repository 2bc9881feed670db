"""Time and launches per kernel, for fit and predict, under several tunings in one process.

    python -m bench profile:deep --variants small_rows=512 small_rows=2048,tiny_rows=32
    ncu python -m bench profile:deep --once --in-process

A variant sets fields of the CUDA engine's Tuning. The defaults always run first. The total is
timed with no events in the stream. With --once, only the last variant runs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from bench.gpu.workloads import WORKLOADS, GpuWorkload
from bench.harness import Run, attempt
from bench.internals import around_launches, around_ranking, tuned, tuning
from bench.report import ABSENT, Lines, header

RANKING = "ranking, with its kernels and CuPy's sort"
Spans = dict[str, list[float]]  # the milliseconds of each launch, by name


def spans_of(run: Run, work: Callable[[], Any]) -> tuple[Spans, Any]:
    cuda, events = run.xp.cuda, []

    @contextmanager
    def between_events(name: str) -> Iterator[None]:
        start, end = cuda.Event(), cuda.Event()
        start.record()
        yield
        end.record()
        events.append((name, start, end))

    work()  # compiles, and fills the memory pool
    with around_launches(between_events), around_ranking(between_events(RANKING)):
        work()
    seconds, result = run.time_on_device(work, budget=0.3)
    spans = defaultdict(list)
    for name, start, end in events:
        spans[name].append(cuda.get_elapsed_time(start, end))
    rest = 1000 * seconds - sum(sum(spans[name]) for name in spans if name != RANKING)
    return {"**total**": [1000 * seconds], **spans, "CuPy, copies and idle": [rest]}, result


def table(title: str, variants: dict[str, Spans]) -> Lines:
    yield header(f"{title}: ms (launches)", *variants)
    totals = {name: sum(one[name]) for one in variants.values() for name in one}
    for name in sorted(totals, key=totals.__getitem__, reverse=True):
        spans = (one.get(name) for one in variants.values())
        yield [name, *(f"{sum(each):.2f} ({len(each)})" if each else ABSENT for each in spans)]


def profile(run: Run) -> Lines:
    variants: dict[str, dict[str, int]] = {"defaults": {}}
    for text in run.variants:
        variants[text] = {k: int(n) for k, n in (pair.split("=") for pair in text.split(","))}
        tuning(**variants[text])  # a misspelt field fails here, before any work

    def measure(name: str, workload: GpuWorkload) -> Lines:
        def one_variant(label: str) -> Lines:
            with tuned(variants[label]):
                if run.once:
                    forest = grow()
                else:
                    fits[label], forest = spans_of(run, grow)
                    predict = partial(problem.predictor(forest), problem.X_test)
                    predictions[label] = spans_of(run, predict)[0]
                errors.append(problem.error(forest.predict(problem.X_test)))
            changed = " FAILED: the tuning changed the forest." * (errors[-1] != errors[0])
            yield f"{name}, {label}: held-out error {errors[-1]:.4f}.{changed}"

        problem, errors = workload.load(run), list[float]()
        grow = partial(problem.fit, run.device, run.trees or 100, max_depth=workload.max_depth)
        fits, predictions = dict[str, Spans](), dict[str, Spans]()
        for label in list(variants)[-1 if run.once else 0 :]:
            yield from attempt(label, partial(one_variant, label))
        if not run.once:
            yield from table(f"{name}, fit", fits)
            yield from table(f"{name}, predict", predictions)

    yield from run.each(WORKLOADS, measure)

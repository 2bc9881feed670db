"""Plan a batch of trees as forks, and share out the work on that plan among threads."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gpuforest.engines.cpu.explain import shap_background, shap_sweep
from gpuforest.engines.cpu.explain.shap_plan import ForkPlan, ShapPlan, make_plan
from gpuforest.engines.cpu.predict.walk import Walk
from gpuforest.engines.shap_terms import SWEEP_POINTS, Game, Terms, gauss_rules
from gpuforest.model.forest import Forest
from gpuforest.runtime.threads import even_spans, map_in_threads, spans, stream_from_threads

PIECE_TASKS = 128  # planned at a time
JOB_FORKS = 2**24  # rows x forks
JOB_CELLS = 2**18  # of one output's sums, unless a row has more
THREAD_FORKS = 2**15  # the fewest rows x forks for which another thread is woken


def plan_forks(forest: Forest, terms: Terms, n_threads: int) -> ForkPlan:
    term_start, output = terms.tasks()

    def plan(tasks: slice) -> ShapPlan:
        return make_plan(forest, terms, term_start[tasks.start : tasks.stop + 1], True)

    pieces = map_in_threads(plan, spans(len(output), PIECE_TASKS), n_threads)
    sizes = np.concatenate([[0], *(np.diff(piece.step_start) for piece in pieces)])
    n_columns = np.concatenate([piece.n_columns for piece in pieces])
    most_columns = max(int(n_columns.max()), 1)
    rules = gauss_rules(most_columns, SWEEP_POINTS)
    return ForkPlan(
        forks=np.concatenate([piece.forks[: piece.n_steps] for piece in pieces]),
        fork_start=np.cumsum(sizes),
        output=output,
        n_columns=n_columns,
        most_columns=most_columns,
        most_forks=int(sizes.max()),
        n_slots=2 * max(piece.n_frames for piece in pieces) + 2,
        walk=Walk(level_sets=np.ascontiguousarray(forest.level_sets)),
        first_point=rules.first,
        n_points=rules.n_points,
        odds=rules.odds,
        weight=rules.weight,
    )


def add_forks(
    plan: ForkPlan,
    X: np.ndarray,
    game: Game,
    sums: np.ndarray,
    progress: Callable[[float], object],
    n_threads: int,
) -> None:
    """Add the game's values to `sums`, int64 (width, n_columns or its square, n_rows)."""
    explain = shap_sweep.sweep if game.background is None else shap_background.mix
    n_tasks, n_forks = len(plan.output), len(plan.forks)
    most_rows = min(max(JOB_CELLS // sums.shape[1], 8), shap_background.TILE)
    row_spans = even_spans(len(X), 1 if game.pairs and most_rows == 8 else most_rows, 1)
    n_threads = max(min(n_threads, n_forks * len(X) // THREAD_FORKS), 1)
    n_cuts = max(n_forks * row_spans[0].stop // JOB_FORKS + 1, -(-n_threads // len(row_spans)))
    cuts = sorted({n_tasks * i // n_cuts for i in range(n_cuts + 1)})
    jobs = [(rows, range(*tasks)) for rows in row_spans for tasks in pairwise(cuts)]

    def work(job: tuple[slice, range]) -> tuple[slice, range, np.ndarray]:
        rows, tasks = job
        return rows, tasks, explain(plan, tasks, X[rows], game)

    def take(result: tuple[slice, range, np.ndarray]) -> None:
        rows, tasks, values = result
        first = plan.output[tasks.start]
        sums[first : first + len(values), :, rows] += values
        progress(values.shape[2] / len(X) * len(tasks) / n_tasks)

    if len(jobs) > n_threads:
        stream_from_threads(work, jobs, n_threads, take)
    else:  # the calling thread works too, which matters to one row
        for result in map_in_threads(work, jobs, n_threads):
            take(result)

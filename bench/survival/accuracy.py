"""Concordance and integrated Brier score on real data, by 5-fold cross-validation.

scikit-survival computes both. The Brier score is integrated from the 10th to the 90th percentile of
the times of events.
"""

import os
from importlib import import_module

import numpy as np

from bench.harness import Run
from bench.report import Lines, at_most, header, shape, target
from bench.survival.libraries import LIBRARIES, Found, Task
from bench.survival.tables import STUDIES, Study

MOST_ROWS = 2000  # a random sample of a larger set, for scikit-survival's and ranger's memory
N_FOLDS = 5
LEAF_ROWS = 3, 15  # the defaults of scikit-survival and gpuforest, and of randomForestSRC and grf


def judge(task: Task, found: Found) -> tuple[float, float]:
    metrics, y = import_module("sksurv.metrics"), task.cohort.y
    concordances = [
        metrics.concordance_index_censored(y["event"][held], y["time"][held], found.risks[held])[0]
        for held in (task.fold_of == fold for fold in range(task.fold_of.max() + 1))
    ]
    return np.mean(concordances), metrics.integrated_brier_score(y, y, found.curves, task.times)


def real_sets(run: Run) -> Lines:
    def compare(name: str, study: Study) -> Lines:
        cohort = study.load(name, run.rows(MOST_ROWS))
        X, y = cohort
        early, late = np.percentile(y["time"][y["event"]], [10, 90])
        times = np.linspace(early, late, 50)
        settings = run.trees or 100, leaf_rows, len(os.sched_getaffinity(0))
        task = Task(cohort, np.arange(len(y)) % N_FOLDS, times, *settings)
        scores.append([judge(task, fit(task)) for fit in LIBRARIES.values()])
        yield [name, shape(X), f"{1 - y['event'].mean():.0%}", *map(_cell, scores[-1])]

    yield "Each cell holds the concordance, and the integrated Brier score."
    for leaf_rows in LEAF_ROWS:
        scores: list[list[tuple[float, float]]] = []
        yield header(f"Leaves of {leaf_rows} | Shape | Censored", *LIBRARIES)
        yield from run.each(STUDIES, compare)
        means = np.mean(scores, axis=0)
        yield ["mean", "", "", *map(_cell, means)]
        gap, ratio = means[0, 0] - means[1:, 0].max(), means[0, 1] / means[1:, 1].min()
        yield f"Concordance less the best peer's: {gap:+.4f} {target(-0.005, gap >= -0.005)}."
        yield f"Brier score over the best peer's: {at_most(ratio, 1.02)}."


def _cell(scores: tuple[float, float]) -> str:
    return "{:.4f}, {:.4f}".format(*scores)

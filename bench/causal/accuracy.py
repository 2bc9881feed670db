"""The errors of effects and means, and the coverage of their intervals."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.causal.designs import DESIGNS, PENSION_ROWS, Design, Study, friedman, pension_study
from bench.causal.peers import forestci_means, grf_effects, grf_means
from bench.harness import Run
from bench.report import Lines, at_most, header, target

SIZES = {1_000: 4, 5_000: 1}  # rows, and the studies of that size
TEST_ROWS = 500
NOMINAL, REACH = 0.95, 1.959964
Estimates = dict[str, np.ndarray]  # `estimate` and `std`


def effects(run: Run) -> Lines:
    def measure(name: str, design: Design) -> Lines:
        for n_rows, n_seeds in SIZES.items():
            scores = []
            for seed in range(run.seeds or n_seeds):
                rng = np.random.default_rng([seed, n_rows])
                study, X_test = design.study(rng, run.rows(n_rows)), design.rows(rng, TEST_ROWS)
                arguments = study, X_test, run.trees or 2000, seed
                found = _our_effects(*arguments), grf_effects(*arguments)
                scores.append([_score(one, design.effect(X_test.T)) for one in found])
            yield [name, f"{run.rows(n_rows):,}", *_compare(np.mean(scores, axis=0))]

    yield header("Design | Rows | RMSE | grf's | Ratio | Coverage | grf's")
    yield from run.each(DESIGNS, measure)


def averages(run: Run) -> Lines:
    def measure(name: str, design: Design) -> Lines:
        truth = design.effect(design.rows(np.random.default_rng(0), 2_000_000, 5).T).mean()
        found = []
        for seed in range(run.seeds or 500):
            study = design.study(np.random.default_rng([seed, 1]), run.rows(2_000))
            average = _fitted(study, run.trees or 200, seed).average_treatment_effect()
            low, high = average.interval
            hits = low <= truth <= high, _oracle_covers(design, study, truth)
            found.append([average.estimate - truth, average.standard_error, *hits])
        misses, errors, covered, by_oracle = np.transpose(found)
        share = covered.mean()
        figures = (f"{one:.3f}" for one in (misses.mean(), misses.std(), errors.mean()))
        verdict = f"{share:.1%} {target('93 to 97%', 0.93 <= share <= 0.97)}"
        yield [name, *figures, verdict, f"{by_oracle.mean():.1%}"]

    yield header(
        "Design | Bias | Standard deviation | Mean standard error | Coverage | An oracle's"
    )
    yield from run.each(DESIGNS, measure)


def pensions(run: Run) -> Lines:
    study, n_trees = pension_study(run.rows(PENSION_ROWS)), run.trees or 2000
    X_test = study.X[:TEST_ROWS]
    forest, theirs = _fitted(study, n_trees, 0), grf_effects(study, X_test, n_trees, 0)
    ours, (estimate, error) = forest.average_treatment_effect(), theirs["average"]
    gap = abs(ours.estimate - estimate) / error
    agreement = np.corrcoef(forest.predict(X_test), theirs["estimate"])[0, 1]
    yield header("Average effect | grf's | Gap, in standard errors | Correlation of the effects")
    both = f"{ours.estimate:.2f} ± {ours.standard_error:.2f}", f"{estimate:.2f} ± {error:.2f}"
    yield [*both, at_most(gap, 1), f"{agreement:.3f}"]


def means(run: Run) -> Lines:
    surfaces: dict[str, Callable[[np.ndarray], Any]] = {
        "flat": lambda x: 0 * x[0],
        "step": lambda x: 2.0 * (x[0] > 0.5),
        "peaked": DESIGNS["WA-peaked"].effect,
        "Friedman": friedman,
    }

    def measure(name: str, surface: Callable[[np.ndarray], Any]) -> Lines:
        n_rows, scores = run.rows(1_000), []
        for seed in range(run.seeds or 4):
            rng = np.random.default_rng([seed, 2])
            X, X_test = rng.random((n_rows, 10)), rng.random((TEST_ROWS, 10))
            y = surface(X.T) + rng.standard_normal(n_rows)
            peers = _our_means, grf_means, forestci_means
            found = [peer(X, y, X_test, run.trees or 2000, seed) for peer in peers]
            scores.append([_score(one, surface(X_test.T)) for one in found])
        each = np.mean(scores, axis=0)
        yield [name, *(f"{mse**0.5:.3f}, {share:.1%}, {width:.2f}" for mse, share, width in each)]

    yield "Each cell holds the RMSE, and the coverage and the mean width of the 95% intervals."
    yield header("Mean | gpuforest | grf | forestci")
    yield from run.each(surfaces, measure)


def _oracle_covers(design: Design, study: Study, truth: float) -> bool:
    """The same formula with the true functions shows how lucky these studies are."""
    (X, treated, y), x = study, study.X.T
    propensity, effect = design.propensity(x), design.effect(x)
    noise = y - design.baseline(x) - (treated - 0.5) * effect
    scores = effect + (treated - propensity) / (propensity * (1 - propensity)) * noise
    return bool(abs(scores.mean() - truth) <= REACH * scores.std() / len(X) ** 0.5)


def _fitted(study: Study, n_trees: int, seed: int) -> Any:
    from gpuforest import CausalForest

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Overlap is poor")
        return CausalForest(n_trees, random_state=seed, device="cpu").fit(*study)


def _our_effects(study: Study, X_test: np.ndarray, n_trees: int, seed: int) -> Estimates:
    return _estimates(_fitted(study, n_trees, seed), X_test)


def _our_means(X: Any, y: Any, X_test: np.ndarray, n_trees: int, seed: int) -> Estimates:
    from gpuforest import HonestForestRegressor

    forest = HonestForestRegressor(n_trees, random_state=seed, device="cpu")
    return _estimates(forest.fit(X, y), X_test)


def _estimates(forest: Any, X_test: np.ndarray) -> Estimates:
    estimate, std = forest.predict(X_test, return_std=True)
    return {"estimate": estimate, "std": std}


def _score(found: Estimates, truth: np.ndarray) -> list[float]:
    """Return the mean squared error, and the coverage and the mean width of the intervals."""
    misses, reach = found["estimate"] - truth, REACH * found["std"]
    return [np.mean(misses**2), np.mean(abs(misses) <= reach), 2 * np.mean(reach)]


def _compare(scores: Any) -> list[str]:
    (error, coverage, _), (their_error, theirs, _) = scores
    gap = round(abs(coverage - theirs), 9)  # or a gap of exactly 2 points may exceed 0.02
    is_met = gap <= 0.02 or abs(coverage - NOMINAL) <= abs(theirs - NOMINAL)
    return [
        f"{error**0.5:.3f}",
        f"{their_error**0.5:.3f}",
        at_most((error / their_error) ** 0.5, 1.05),
        f"{coverage:.1%} {target('within 2 points, or nearer 95%', is_met)}",
        f"{theirs:.1%}",
    ]

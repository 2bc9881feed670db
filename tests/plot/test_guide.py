"""The guide's examples meet its stated figures, on the mean over seeds."""

import re
import runpy
from pathlib import Path

import numpy as np

from gpuforest import QuantileForestRegressor

ROOT = Path(__file__).parents[2]
SEEDS = range(10)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_clusters_are_told_apart():
    fits = list(map(example("clusters")["fit"], SEEDS))
    assert np.mean([forest.score(X, y) for forest, X, y in fits]) >= 0.98
    assert np.mean([forest.oob_error_ for forest, _, _ in fits]) <= 0.02


def test_the_sine_is_recovered_and_its_interval_covers():
    sine, errors, inside = example("sine"), [], []
    X, y = sine["generate"](2000, seed=100)
    for seed in SEEDS:
        forest = sine["fit"](QuantileForestRegressor, seed)
        errors.append(np.sqrt(np.mean((forest.predict(X) - np.sin(X[:, 0])) ** 2)))
        low, high = forest.predict_interval(X).T
        inside.append(np.mean((low <= y) & (y <= high)))
    assert np.mean(errors) < 0.06
    assert 0.88 <= np.mean(inside) <= 0.92


def test_larger_leaves_see_through_flipped_labels():
    circle = example("circle")
    X, y = circle["generate"](2000, 0, seed=100)
    small, large = (np.mean([circle["fit"](n, seed).score(X, y) for seed in SEEDS]) for n in (1, 5))
    assert large > max(small, 0.94)


def test_the_credit_forest_beats_approving_everyone():
    fits = map(example("credit")["fit"], SEEDS[:3])
    assert np.mean([forest.score(X, y) for forest, X, y in fits]) > 0.77  # 72% are good


def test_the_guide_shows_exactly_the_pictures_that_are_drawn():
    figures = runpy.run_path(str(ROOT / "docs/images/draw.py"))["FIGURES"]
    drawn = {name for names in figures.values() for name in names}
    guide = (ROOT / "docs/guide.md").read_text(encoding="utf-8")
    assert set(re.findall(r"images/(\w+)\.svg", guide)) == drawn
    assert {path.stem for path in (ROOT / "docs/images").glob("*.svg")} == drawn | {"speed"}


def test_the_speed_chart_shows_the_times_of_the_benchmarks_page():
    times = runpy.run_path(str(ROOT / "docs/images/draw.py"))["fit_times"]()
    chart = (ROOT / "docs/images/speed.svg").read_text(encoding="utf-8")
    shown = re.findall(r">([\d.]+ m?s)<", chart)
    assert shown == [cell for cells in times.values() for cell in cells.values()]
    assert len(shown) == 6

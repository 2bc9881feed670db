"""One seed gives one forest, on every machine and after every change that is not meant to alter it.

A change to the algorithm updates these digests, and says so in the changelog.
"""

import hashlib

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpuforest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not", "ignore:Even the forest")

N = 1500
draws = np.random.RandomState(0).randint(0, 1000, (7, N))  # a stream that NumPy has frozen
NUMBERS = np.where(draws[:5].T % 23, draws[:5].T / 8, np.nan)
TABLE = pd.DataFrame(NUMBERS[:, :3]).rename(columns=str)
TABLE["colour"] = np.array(["red", "green", "blue", None])[draws[3] % 4]
TABLE["shop"] = [f"shop {number}" for number in draws[4] % 90]
AMOUNTS = draws[0] / 4 + draws[3] % 4 * 40 + draws[4] % 90 % 7 * 30 + draws[5] / 16
CLASSES = (AMOUNTS // 60).astype(int)
WEIGHTS, GROUPS, TWICE = draws[6] % 5 / 2, draws[6] // 3, np.r_[:700, :700]

FITS = {
    "gini": (RandomForestClassifier(oob_score=True), NUMBERS, CLASSES > 4, {}),
    "entropy": (
        RandomForestClassifier(criterion="entropy", class_weight="balanced_subsample"),
        TABLE,
        CLASSES,
        {},
    ),
    "variance": (
        RandomForestRegressor(oob_score=True, max_features=0.5),
        TABLE,
        AMOUNTS,
        {"sample_weight": WEIGHTS, "groups": GROUPS},
    ),
    "poisson": (
        RandomForestRegressor(criterion="poisson", monotonic_cst={"0": 1}, max_leaf_nodes=40),
        TABLE,
        AMOUNTS,
        {},
    ),
    "medians": (
        RandomForestRegressor(criterion="absolute_error", ccp_alpha=0.01),
        TABLE,
        AMOUNTS,
        {},
    ),
    "extra classes": (
        ExtraTreesClassifier(leaf_smoothing=0.5, max_samples=0.5, min_samples_leaf=3),
        TABLE,
        np.c_[CLASSES, draws[1] % 2],
        {},
    ),
    "extra sparse": (
        ExtraTreesRegressor(max_depth=6),
        sparse.csr_array(draws.T * (draws.T > 600)),
        np.c_[AMOUNTS, draws[1]],
        {"sample_weight": WEIGHTS},
    ),
    "quantiles": (QuantileForestRegressor(), TABLE.iloc[TWICE], AMOUNTS[TWICE], {}),
}
DIGESTS = {
    "gini": "f1b5d5eddb5131ee",
    "entropy": "6744b4f19020ae67",
    "variance": "f042ec4be180cef6",
    "poisson": "abb2a6cbe4cee08d",
    "medians": "1d61fb47bd208b49",
    "extra classes": "dc82ed2ca165ca5c",
    "extra sparse": "2be6aaaa58c57a4a",
    "quantiles": "09139d043e717348",
}


def results(forest, X, y):
    yield forest.apply(X).astype("<i8")
    yield np.hstack(getattr(forest, "predict_proba", forest.predict)(X))
    yield forest.feature_importances_.round(12)
    if forest.oob_score:
        yield np.append(forest.oob_curve_, forest.oob_score_)
        yield forest.permutation_importance(X, y, oob=True, random_state=0).importances
    if hasattr(forest, "predict_interval"):
        yield forest.predict_interval(X, 0.8)


def digest(name, device):
    forest, X, y, more = FITS[name]
    forest.set_params(n_estimators=3, random_state=0, device=device).fit(X, y, **more)
    parts = (part.tobytes() for part in results(forest, X, y))
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


@pytest.mark.parametrize("name", FITS)
def test_a_seed_gives_the_pinned_forest(name):
    assert digest(name, "cpu") == DIGESTS[name]


@pytest.mark.parametrize("name", ["entropy", "variance"])  # each costs the emulator a compilation
def test_the_kernels_give_the_pinned_forest(name, cuda):
    assert digest(name, cuda) == DIGESTS[name]

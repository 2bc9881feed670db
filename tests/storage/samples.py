"""Small files of each format version, which every later release must open.

`python -m tests.storage.samples` writes those of a new version. Never write them again.
Those of version 1, and their answers, are from commit cc35588.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from gpuforest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuforest.storage.container import VERSION

FOLDER = Path(__file__).with_name(f"version_{VERSION}")
NAMES = ["classifier", "quantiles", "outputs", "counts", "unnamed"]


def table(numbers):
    """Return rows made by whole-number arithmetic, which no library's release can change."""
    i = np.array(numbers)
    return pd.DataFrame(
        {
            "size": np.where(i % 7, i * 37 % 101 / 8, np.nan),
            "colour": np.array(["red", "green", "bleu clair", None])[i * i % 11 % 4],
            "day": np.datetime64("2020-01-01") + (i * 13 % 29).astype("m8[D]"),
            "key": 2**60 + i % 5,
            "shop": [f"shop {number}" for number in i % 5 + i % 3 * 5],  # from version 2 on
            "grade": pd.Categorical.from_codes(i % 3, ["low", "mid", "high"], ordered=True),
        }
    )


def answers(forest):
    """Return all that a forest knows, and what it makes of new rows, as JSON holds it."""
    X = table(range(40, 60)).iloc[:, : forest.n_features_in_]
    found = {name: value for name, value in vars(forest).items() if not name.startswith("_")}
    found |= {"predict": forest.predict(X), "apply": forest.apply(X), "encode": forest.encode(X)}
    found |= {
        "bags": forest.estimators_samples_,
        "importances": forest.feature_importances_.round(9),
    }
    if hasattr(forest, "predict_quantiles"):
        found["quantiles"] = forest.predict_quantiles(X, [0.1, 0.5, 0.9])
        found["interval"] = forest.predict_interval(X, 0.5)
    if hasattr(forest, "predict_proba"):
        found["shares"] = forest.predict_proba(X)
    return json.loads(json.dumps(found, default=_plain), parse_constant=str)


def _plain(value):
    if isinstance(value, np.random.RandomState):
        return value.randint(2**31, size=3, dtype=np.int64)
    return value.tolist()


def write_samples():
    i, common = np.arange(50), {"oob_score": True, "min_samples_leaf": 2}
    classifier = RandomForestClassifier(4, leaf_smoothing=0.5, class_weight={"a": 2}, **common)
    classifier.set_params(random_state=np.random.RandomState(0))
    classifier.fit(table(i), np.array(["a", "b", "é"])[i * i % 11 % 3], i % 6)
    quantiles = QuantileForestRegressor(2, warm_start=True, random_state=0, **common)
    for n_trees in (2, 4):
        quantiles.set_params(n_estimators=n_trees).fit(table(i), i % 5 + i * 13 % 29 / 4)
    small = {"max_depth": 3, "random_state": 0}
    outputs = ExtraTreesClassifier(2, criterion="entropy", voting="hard", **small)
    outputs.set_params(bootstrap=True, class_weight="balanced_subsample", max_samples=30)
    outputs.fit(table(i), np.stack([i % 2, i * i % 11 % 3 - 1], axis=1))
    counts = RandomForestRegressor(2, criterion="poisson", categorical_split="multiway", **small)
    counts.set_params(monotonic_cst=(1, 0, 0, 0, 0, -1), ccp_alpha=0.01).fit(table(i), i * i % 11)
    unnamed = ExtraTreesRegressor(2, categorical_features=[1, 3, 4, 5], **small)
    unnamed.fit(table(i).to_numpy(), np.stack([i % 5, i / 8], axis=1), 1 + i % 3 / 2)
    FOLDER.mkdir()
    for name, forest in zip(NAMES, [classifier, quantiles, outputs, counts, unnamed], strict=True):
        forest.save(FOLDER / f"{name}.gpf")
        (FOLDER / f"{name}.json").write_text(json.dumps(answers(forest)) + "\n")


if __name__ == "__main__":
    write_samples()

"""What one writes with pandas and scikit-learn in place of `gpuforest fit` and `predict`."""

import json
import sys
from typing import Any

import joblib
import pandas as pd
from sklearn.ensemble import RandomForestClassifier


def read(path: str) -> pd.DataFrame:
    table = pd.read_csv(path)
    table["day"] = pd.to_datetime(table["day"])
    return table


def as_numbers(table: pd.DataFrame, categories: dict[str, Any]) -> pd.DataFrame:
    codes = {name: known.get_indexer(table[name]) for name, known in categories.items()}
    return table.drop(columns="label").assign(day=table["day"].dt.as_unit("s").astype(int), **codes)


def fit(path: str, model: str, settings: str) -> None:
    table = read(path)
    categories = {name: pd.Index(table[name].unique()) for name in ("kind", "town")}
    forest = RandomForestClassifier(oob_score=True, n_jobs=-1, **json.loads(settings))
    labels, classes = table["label"].factorize()  # scikit-learn is slow to sort strings
    forest.fit(as_numbers(table, categories), labels)
    print(forest.oob_score_, forest.feature_importances_)
    del forest.oob_decision_function_
    joblib.dump((forest, categories, classes), model)


def predict(model: str, path: str) -> None:
    forest, categories, classes = joblib.load(model)
    table = read(path)
    table["prediction"] = classes[forest.predict(as_numbers(table, categories))]
    table.to_csv("out.csv", index=False)


if __name__ == "__main__":
    command: Any = {"fit": fit, "predict": predict}[sys.argv[1]]
    command(*sys.argv[2:])

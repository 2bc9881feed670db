"""`fit --time --event` gives the forest that Python would, and `predict --at` its curves."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest
from tests.training.survival.cases import cohort, concordance_by_pairs

FIT = "fit train.csv --time days --event status --model model --trees 25 --seed 0"


def write(name, spellings=(0, 1), seed=0):
    X, y = cohort(150, seed)
    X = pd.DataFrame(X.astype(float).round(3), columns=list("abcd"))
    X.assign(days=y["days"], status=np.take(spellings, y["died"])).to_csv(name, index=False)
    return X, y


@pytest.mark.parametrize(
    ("spellings", "option"),
    [
        ((0.0, 1.0), ""),
        (("No", "Yes"), ""),
        ((1, 2), "--event-value 2"),
        (("alive", "Dead"), "--event-value dead"),
    ],
)
def test_the_forest_and_its_scores_are_pythons(cli, spellings, option):
    (X, y), (X_test, y_test) = write("train.csv", spellings), write("test.csv", spellings, seed=1)
    out, _ = cli(f"{FIT} --test test.csv {option}")
    forest = gpuforest.RandomSurvivalForest(25, oob_score=True, random_state=0).fit(X, y)
    assert_array_equal(gpuforest.load("model").predict(X_test), risks := forest.predict(X_test))
    assert f"{y['died'].sum()}, where 'status' is" in out
    for score in forest.oob_score_, concordance_by_pairs(y_test, risks):
        assert f"150       {score:.4f}" in out


def test_rows_that_lack_either_are_left_out_and_the_report_has_curves(cli):
    write("train.csv")
    write("test.csv", seed=1)
    with open("train.csv", "a") as file:
        file.write("1,2,3,4,,1\n4,3,2,1,7,\n")
    out, err = cli(f"{FIT} --test test.csv --report report.html --extra-trees")
    assert "left out 2 rows with a missing target" in err
    assert "150 rows, 4 columns" in out and "ExtraSurvivalTrees" in out
    assert Path("report.html").read_text("utf-8").count("<figcaption>Survival by") == 2


def test_predict_adds_the_risk_and_survival_at_each_time(cli, refused):
    X, _ = write("train.csv")
    cli(FIT)
    cli("predict model train.csv --output out.csv --at 10 --at 2.5")
    found, forest = pd.read_csv("out.csv"), gpuforest.load("model")
    assert_allclose(found["prediction"], forest.predict(X))
    curves = found[["prediction_survival_10", "prediction_survival_2.5"]]
    assert_allclose(curves, forest.predict_survival_function(X, True, times=[10, 2.5]))
    cli("fit train.csv --target a --model plain --trees 25")
    assert "needs a survival forest" in refused("predict plain train.csv --output o.csv --at 1")


@pytest.mark.parametrize(
    ("command", "spellings", "message"),
    [
        (FIT, (1, 2), "holds '1', '2'. Say which of these is the event"),
        (FIT, (0, 0), "no row has the event '1'"),
        (f"{FIT} --event-value died", ("alive", "dead"), "no row has the event 'died'"),
        (f"{FIT} --time a", (0, 1), "row 3, column 'a': '-0.536' is no time"),
        (f"{FIT} --event days", (0, 1), "name the same column"),
        (f"{FIT} --target a", (0, 1), "take the place of --target"),
        (f"{FIT} --criterion gini", (0, 1), "is for classification and regression"),
        ("fit train.csv --time days --model model", (0, 1), "needs both --time and --event"),
        ("fit train.csv --model model", (0, 1), "Missing option '--target'"),
    ],
)
def test_mistakes_are_named(refused, command, spellings, message):
    write("train.csv", spellings)
    assert message in refused(command)

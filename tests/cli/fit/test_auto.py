"""`gpuforest fit --auto` gives Python's model, and says what it chose."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuforest
from tests.cli.samples import graded, houses


@pytest.mark.parametrize(("make", "target"), [(graded, "grade"), (houses, "price")])
def test_it_fits_reports_and_predicts(cli, make, target):
    train, test = make(seed=0), make(seed=1)
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    options = "--auto --effort 0.05 --seed 0 --test test.csv --report r.html"
    out, err = cli(f"fit train.csv --target {target} --model m {options}")
    assert not err
    for text in "Cross-validation", "additive model", "feature shuffled":
        assert text in out
        assert text in Path("r.html").read_text("utf-8")
    saved = gpuforest.load("m")
    own = type(saved)(effort=0.05, random_state=0).fit(train.drop(columns=target), train[target])
    assert saved.validation_score_ == pytest.approx(own.validation_score_)
    if target == "price":
        cli("predict m test.csv --output out.csv --interval 0.8")
        ends = pd.read_csv("out.csv")[["prediction_low", "prediction_high"]]
        assert_allclose(ends, own.predict_interval(test.drop(columns=target), 0.8))


def test_options_that_do_not_fit_are_refused(refused):
    houses().to_csv("train.csv", index=False)
    command = "fit train.csv --target price --model m"
    assert "Leave out --trees" in refused(f"{command} --auto --trees 5")
    assert "--effort needs --auto" in refused(f"{command} --effort 2")
    assert "cannot score" in refused(f"{command} --auto --scoring roc_auc")

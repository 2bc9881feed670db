"""`fit --intervals` and `predict --interval`."""

import polars as pl
import pytest
from numpy.testing import assert_array_equal

import gpuforest
from tests.cli.samples import houses

FIT = "fit old.csv --target price --model m --seed 0 --trees 40"
PREDICT = "predict m new.csv --output out.csv"


@pytest.fixture(autouse=True)
def _tables(_own_folder):
    houses(3000).to_csv("old.csv", index=False)
    houses(5000, seed=1).to_csv("new.csv", index=False)


def test_the_intervals_are_pythons_and_cover_new_rows(cli):
    cli(f"{FIT} --intervals")
    cli(f"{PREDICT} --interval 0.8 --column guess")
    out = pl.read_csv("out.csv")
    assert out.columns[-3:] == ["guess", "guess_low", "guess_high"]
    forest = gpuforest.load("m")
    assert_array_equal(out["guess"], forest.predict(out))
    assert_array_equal(out[["guess_low", "guess_high"]], forest.predict_interval(out, 0.8))
    covered = out["price"].is_between(out["guess_low"], out["guess_high"])
    assert covered.mean() == pytest.approx(0.8, abs=0.04)


def test_a_model_without_quantiles_is_told_how_to_get_them(cli, refused):
    cli(FIT)
    assert "fit --intervals" in refused(f"{PREDICT} --interval 0.9")
    cli("fit old.csv --target rooms --task classification --model m --trees 20")
    assert "--probabilities" in refused(f"{PREDICT} --interval 0.9")


def test_options_that_do_not_fit_are_refused(cli, refused):
    assert "--extra-trees" in refused(f"{FIT} --intervals --extra-trees")
    assert "is for regression" in refused("fit old.csv --target rooms --model m --intervals")
    cli(f"{FIT} --intervals")
    for share in ("90", "0", "1", "nan"):
        line = refused(f"{PREDICT} --interval {share}")
        assert "0<x<1" in line or "between 0 and 1" in line

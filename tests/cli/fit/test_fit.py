"""What `fit` infers, saves and prints."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

import gpuforest
from tests.cli.samples import as_rows, graded, houses, save_workbook

FIT = "fit train.csv --model m.forest --trees 20 --seed 3"


def section(out, title):
    """Return the cells below a section's header."""
    lines = out.split(f"\n{title}\n")[1].split("\n\n")[0].splitlines()
    return [re.split(r"  +", line.strip()) for line in lines[1:]]


def test_the_model_is_the_one_that_python_fits(cli, device):
    train, new = houses(), houses(seed=1)
    train.to_csv("train.csv", index=False)
    options = "--max-depth 4 --min-samples-leaf 2 --max-features 0.5 --max-samples 50"
    out, _ = cli(f"{FIT} --target price --device {device} {options}")
    expected = gpuforest.RandomForestRegressor(
        20, max_depth=4, min_samples_leaf=2, max_features=0.5, max_samples=50, random_state=3
    ).fit(train.drop(columns="price"), train["price"])
    saved = gpuforest.load("m.forest").set_params(device="cpu")
    assert_array_equal(saved.predict(new), expected.predict(new))
    assert re.search(f"Device +{device}", out)


def test_device_takes_several_gpus(cli, refused, cuda):
    pd.DataFrame({"x": np.arange(20.0) ** 1.5 % 7, "y": np.arange(20) / 3}).to_csv("train.csv")
    cli(f"{FIT} --target y --device 'cuda:0, cuda:0'")
    assert gpuforest.load("m.forest").device == ["cuda:0", "cuda:0"]
    for name, device in (("several", "cuda:0,cuda:0"), ("one", "cpu")):
        cli(f"predict m.forest train.csv --output {name}.csv --device {device}")
    assert pd.read_csv("several.csv").equals(pd.read_csv("one.csv"))
    assert "must name GPUs by number" in refused(f"{FIT} --target y --device cuda:0,cpu")


def test_class_scores_are_those_of_scikit_learn(cli):
    test = graded(seed=1)
    graded().to_csv("train.csv", index=False)
    test.assign(grade=test["grade"].str.upper()).to_csv("test.csv", index=False, sep=";")
    out, _ = cli(f"{FIT} --target grade --test test.csv")
    forest = gpuforest.load("m.forest")
    true, predicted = test["grade"], forest.predict(test)
    out_of_bag, held_out = section(out, "Scores")
    assert float(out_of_bag[2]) == pytest.approx(forest.oob_score_, abs=1e-4)
    expected = [60, np.mean(true == predicted), metrics.balanced_accuracy_score(true, predicted)]
    shares = forest.predict_proba(test)
    expected += [metrics.roc_auc_score(true, shares, multi_class="ovr")]
    expected += [metrics.log_loss(true, shares)]
    assert list(map(float, held_out[1:])) == pytest.approx(expected, abs=1e-4)
    matrix = np.array(section(out, "Confusion matrix, test"))
    assert list(matrix[:, 0]) == ["low", "mid", "top"]
    assert_array_equal(matrix[:, 1:4].astype(int), metrics.confusion_matrix(true, predicted))
    shares = metrics.precision_recall_fscore_support(true, predicted)[:2]
    assert matrix[:, 4:].astype(float) == pytest.approx(np.transpose(shares), abs=6e-4)
    assert section(out, "Top features")[0][0] == "floor_area"


def test_amount_scores_come_from_the_test_sheet(cli):
    test = houses(30, seed=1)
    save_workbook(Path("t.xlsx"), a=as_rows(houses()), b=as_rows(test))
    out, _ = cli("fit t.xlsx --sheet a --test t.xlsx --test-sheet b --target price --model m")
    errors = test["price"] - gpuforest.load("m").predict(test)
    squares = np.mean(errors**2)
    expected = [30, 1 - squares / np.var(test["price"]), squares**0.5, errors.abs().mean()]
    found = [float(cell.replace(",", "")) for cell in section(out, "Scores")[1][1:]]
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("values", "option", "classes"),
    [
        (["no", "yes"], "", ["no", "yes"]),
        (["False", "True"], "", ["False", "True"]),
        (["-1", "1"], "", [-1, 1]),
        (["1.0", "2.0", "3.0"], "", [1, 2, 3]),
        (["01", "02", "03"], "", ["01", "02", "03"]),
        (["150000", "200000", "250000"], "", None),
        (range(30), "", None),
        (["0.5", "1.5"], "", None),
        (["1", "2", "3"], "--task regression", None),
        (["100", "200", "404"], "--task classification", [100, 200, 404]),
        (["1", "2", "x"], "--categorical y", ["1", "2", "x"]),
    ],
)
def test_the_task_follows_from_the_target_and_is_stated(cli, values, option, classes):
    pd.DataFrame({"x": range(60), "y": np.resize(values, 60)}).to_csv("train.csv", index=False)
    out, _ = cli(f"{FIT} --target y {option}")
    assert re.search(f"Task +{'classification' if classes else 'regression'}, as ", out)
    assert list(getattr(gpuforest.load("m.forest"), "classes_", [])) == (classes or [])


def test_the_printed_seed_repeats_the_fit(cli):
    train = houses()
    train.to_csv("train.csv", index=False)
    out, _ = cli("fit train.csv --target price --model a --extra-trees")
    seed = re.search(r"Seed +(\d+)", out)[1]
    cli(f"fit train.csv --target price --model b --extra-trees --seed {seed}")
    a, b = gpuforest.load("a"), gpuforest.load("b")
    assert isinstance(a, gpuforest.ExtraTreesRegressor)
    assert_array_equal(a.predict(train), b.predict(train))


def test_what_is_left_out_is_said(cli):
    train = graded().assign(blank=None, key=[f"k{i}" for i in range(60)])
    train.loc[9, "slope"] = None
    train.loc[[4, 7], "grade"] = "NA"
    train.assign(serial=range(1, 61)).to_csv("train.csv")
    graded(9).assign(grade="ruin", key="k0", serial=0).to_csv("test.csv")
    out, err = cli(f"{FIT} --target grade --ignore Rooms --test test.csv")
    names = list(gpuforest.load("m.forest").feature_names_in_)
    assert names == ["floor_area", "slope", "town", "garden", "listed", "key", "serial"]
    assert "58 rows" in out
    assert re.search("Missing +1 cell, in 'slope'", out)
    assert re.search("Categories .*'key'", out)
    assert "'serial' counts the rows" in err
    assert "Column 1 has no name" in err
    assert "1 empty column: 'blank'" in err
    assert "2 rows with a missing target, such as row 6 ('NA')" in err
    assert "classes that the training table lacks: 'ruin'" in err
    assert float(section(out, "Scores")[1][2]) == 0


def test_many_classes_fold_into_one_column_of_the_matrix(cli):
    rows = np.arange(300)
    pd.DataFrame({"x": rows % 7, "y": [f"c{i % 30}" for i in rows]}).to_csv("train.csv")
    out, _ = cli(f"{FIT} --target y --trees 40")
    matrix = np.array(section(out, "Confusion matrix, out of bag"))
    assert "(18 others)" in out
    assert_array_equal(matrix[:, 1:-2].astype(int).sum(axis=1), [10] * 12)


def test_a_table_cannot_steer_the_terminal(cli):
    graded().replace("low", "\x1b[2Jlow").to_csv("train.csv", index=False)
    assert r"\x1b[2Jlow" in cli(f"{FIT} --target grade").out


@pytest.mark.parametrize(("option", "share"), [("", 0.632), ("--max-samples 0.5", 0.5)])
def test_rows_can_be_drawn_without_replacement(cli, option, share):
    train = houses()
    train.to_csv("train.csv", index=False)
    out, _ = cli(f"{FIT} --target price --without-replacement {option}")
    expected = gpuforest.RandomForestRegressor(
        20, bootstrap=False, max_samples=share, random_state=3
    ).fit(train.drop(columns="price"), train["price"])
    assert_array_equal(gpuforest.load("m.forest").predict(train), expected.predict(train))
    assert section(out, "Scores")[0][:2] == ["Out of bag", "60"]


@pytest.mark.parametrize(
    ("rare", "task"),
    [([6, 9], "regression"), ([4, 5], "classification"), ([6, 6, 7], "classification")],
)
def test_counts_thin_out_and_numbered_classes_do_not(cli, rare, task):
    y = [0, 1, 2, 3] * 10 + rare
    pd.DataFrame({"x": np.sqrt(y), "y": y}).to_csv("train.csv", index=False)
    assert re.search(f"Task +{task}", cli(f"{FIT} --target y").out)

"""A table read in parts has the schema of the table read whole. These need no cluster."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

from gpuforest.dask import tallies
from gpuforest.inputs import read_rows, read_training

ROW = np.arange(2000)
COLUMNS = {
    "more levels than fit": [f"v{i}" for i in ROW % 333],
    "few levels, all rare": ["a", "b", "c"] + [None] * 1997,
    "one common level among rare ones": ["a"] * 1990 + list("bcdefghijk"),
    "unique": [f"id{i}" for i in ROW],
    "numbers, then text": ["1.0"] * 1500 + ["n/a"] * 500,
    "text that spells numbers": [None] * 500 + ["1.5"] * 1500,
    "dates after a gap": [None] * 1000 + [pd.Timestamp("2020-01-01")] * 1000,
    "dates, then times": [pd.Timestamp(f"2020-01-01 {i // 1999}:00") for i in ROW],
    "keys that only merge across parts": [2**60] * 1000 + [2**60 + 1] * 1000,
    "rounded keys that stay apart": (2**60 + ROW * 1025).tolist(),
    "a missing mark in one part": ["?"] * 500 + [f"{i / 8}" for i in ROW[500:]],
    "a code in one part": [str(i) for i in ROW[1:]] + ["007"],
    "a word in most rows of one part": ["none"] * 500 + ["1", "2", "3"] * 500,
    "one part shows the date order": ["01/02/2024"] * 1999 + ["25/12/2024"],
    "one part shows the decimal mark": ["1.234"] * 1999 + ["1,5"],
    "floats, then decimal commas": [1.234] * 1000 + ["1,5"] * 1000,
    "years of two digits": [f"25/12/{(30 + i // 22) % 100:02}" for i in ROW],
    "times in a zone": ["2024-01-01T09:00+09:00"] * 1000 + ["2024-01-01T09:00Z"] * 1000,
    "nothing": [None] * 2000,
}


def schema_in_parts(parts, categorical_features, n_buckets=3):
    whole = tallies.merge_outlines([tallies.outline(one, categorical_features) for one in parts])
    split = [tallies.tally(one, whole, slice(None), n_buckets) for one in parts]
    buckets = [tallies.add_up(bucket) for bucket in zip(*split, strict=True)]
    ranked = {j for bucket in buckets for j in tallies.digest(bucket).to_rank}
    return tallies.conclude(whole, [tallies.digest(bucket, ranked) for bucket in buckets])


@pytest.mark.parametrize("categorical_features", ["from_dtype", [0]])
@pytest.mark.parametrize("name", COLUMNS)
def test_parts_agree_with_the_whole(name, categorical_features):
    X = np.array(COLUMNS[name], dtype=object)[:, None]
    table, expected = read_training(X, categorical_features)
    parts = np.split(X, 4)
    assert_equal(tuple(schema_in_parts(parts, categorical_features)), tuple(expected))
    assert_equal(np.concatenate([read_rows(part, expected).X for part in parts]), table.X)


def test_stray_text_in_one_part_is_refused():
    X = np.array([[str(i)] for i in ROW[1:]] + [["lost"]], dtype=object)
    with pytest.raises(ValueError, match="Column 0: A row holds 'lost'"):
        schema_in_parts(np.split(X, 4), "from_dtype")


def test_parts_with_other_columns_are_refused():
    with pytest.raises(ValueError, match="same columns"):
        schema_in_parts([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], None)

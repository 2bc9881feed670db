"""A table read in parts has the schema of the table read whole. These need no cluster."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

from gpuforest.inputs import read_training, tallies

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
    expected = read_training(X, categorical_features)[1]
    assert_equal(tuple(schema_in_parts(np.split(X, 4), categorical_features)), tuple(expected))


def test_parts_with_other_columns_are_refused():
    with pytest.raises(ValueError, match="same columns"):
        schema_in_parts([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], None)

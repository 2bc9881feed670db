"""Columns read in bulk are those that the general reader would give, however they are stacked."""

import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gpuforest.cli.files import plain
from gpuforest.cli.files.cells import factorize
from gpuforest.inputs.parsing.spelling import Spelling, blanks
from gpuforest.inputs.parsing.text import read_text

# Cells, the marks under which they are plain, and whether they have codes.
ENDINGS = [
    (["1", "-2", "NA"], ".,", False),
    (["1", "007", "."], ".,", True),
    (["0", "1e3", None], ".,", False),
    (["1.5", "", "2.125"], ".", False),
    (["1,5", "n.a.", "2,125"], ",", False),
    ([" 0.125", "3 ", " NA"], ".", False),
    (["1.234", "2", "3"], "", False),
    (["1,234", "2", "3"], "", False),
    (["1.5", "2,5", "3"], "", False),
    (["1.5", "many", "3"], "", False),
    (["1.5", "+nan", "3"], "", False),
    (["1.5", "inf", "3"], "", False),
    (["1", "-9007199254740993", "3"], "", False),
]


@pytest.mark.parametrize("n_before", [0, 20], ids=["at once", "after whole numbers"])
@pytest.mark.parametrize("stack_cells", [1, 70, 10_000])
def test_each_column_is_judged_by_its_own_cells(monkeypatch, stack_cells, n_before):
    monkeypatch.setattr(plain, "_STACK_CELLS", stack_cells)
    texts = {j: pl.Series(["4"] * n_before + one[0]) for j, one in enumerate(ENDINGS)}
    found = plain.read_plain(texts, blanks((), among_amounts=True))
    assert {j: ("".join(one.ways), one.has_codes) for j, one in found.items()} == {
        j: (marks, has_codes) for j, (_, marks, has_codes) in enumerate(ENDINGS) if marks
    }
    for j, one in found.items():
        general = read_text(factorize(texts[j]), "number", Spelling()).ways
        assert general.keys() == one.ways.keys()
        for mark, way in one.ways.items():
            assert_array_equal(way.values, general[mark].values)

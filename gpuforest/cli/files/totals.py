"""Rows that add up other rows, which a forest must not learn from."""

import math

import numpy as np
import polars as pl

from gpuforest.cli.files.columns import ColumnReader

_WORDS = (
    r"(?:sub[- ]?|grand[- ])?total(?:s|e|es|en|t)?|totaal|sum|summe|somme|suma"
    r"|gesamt(?:summe|ergebnis)?|insgesamt|итого|всего|合计|合計|总计|総計"
)
_ALONE = rf"(?i)^[\W_]*(?:{_WORDS})(?: (?:general|général|geral))?[\W_]*$"
_AMONG_OTHERS = rf"(?i)^[\W_]*(?:{_WORDS})\b|\b(?:{_WORDS})[\W_]*$"  # "Total 2024", "North total"
_LAST_ROWS = 3  # a mean or a footnote may follow the total
_FEWEST_SUMMANDS = 5  # fewer may add up to the last row by chance
_FEW_VALUES = 8  # and so may counts, such as 0 and 1
_TOLERANCE = 1e-6
_ADVICE = "Delete the totals row."


def refuse_totals(columns: ColumnReader) -> None:
    table = columns.table
    amounts = {
        j: _floats(columns.values[j]) for j, kind in columns.kinds.items() if kind == "number"
    }
    sums = [
        j for j, values in amounts.items() if _is_sum(values[:-1], values[-1], _FEWEST_SUMMANDS)
    ]
    n_filled = sum(bool(abs(values[-1]) > 0) for values in amounts.values())
    last_labels = (table.columns[j][-1] for j in columns.kinds if j not in amounts)
    has_no_label = not any(str(label or "").strip() for label in last_labels)
    if sums and (
        any(_is_no_chance(amounts[j][:-1]) for j in sums)
        or (len(sums) == n_filled and (n_filled > 1 or has_no_label))
    ):
        raise table.fault(sums[0], -1, f"is the sum of the rows above. {_ADVICE}")
    for j, column in enumerate(table.columns):
        if _may_name_total(columns, j) and column.dtype in (pl.String, pl.Categorical, pl.Enum):
            row = _find_named_total(column.cast(pl.String), list(amounts.values()))
            if row is not None:
                raise table.fault(j, row, f"names a total. {_ADVICE} If it is no total, rename it.")


def _floats(values: pl.Series) -> np.ndarray:
    return (values if isinstance(values.dtype, pl.Float64) else values.cast(pl.Float64)).to_numpy()


def _may_name_total(columns: ColumnReader, j: int) -> bool:
    """The labels of a category are at hand, and far fewer than its rows."""
    if columns.kinds.get(j) != "category":
        return j not in columns.kinds
    return pl.Series(columns.labels(j).labels, dtype=pl.String).str.contains(_AMONG_OTHERS).any()


def _find_named_total(text: pl.Series, amounts: list[np.ndarray]) -> int | None:
    """The word may also be an ordinary category, as in a total loss, or the name of a firm."""
    named = text.str.contains(_AMONG_OTHERS).arg_true()
    rows, alone = named.to_list(), named.filter(text.gather(named).str.contains(_ALONE)).to_list()
    if not rows:
        return None
    if len(alone) == 1 and not 0 < alone[0] < len(text) - _LAST_ROWS:
        return alone[0]
    starts = [0, *(row + 1 for row in rows)]
    for values in amounts:
        # Subtotals each sum the rows since the one before, and a total sums all that are none.
        rest = np.delete(values, rows)
        if found := [row for row in (rows[0], rows[-1]) if _is_sum(rest, values[row], 2)]:
            return found[0]
        blocks = zip(starts[:100], rows, strict=False)
        found = [row for start, row in blocks if _is_sum(values[start:row], values[row], 2)]
        if 2 * len(found) >= min(len(rows), 100):
            return found[0]
    return None


def _is_sum(above: np.ndarray, last: float, fewest: int) -> bool:
    total = above.sum()
    total = np.nansum(above) if math.isnan(total) else total  # which is slower
    is_sum = last and abs(total - last) <= _TOLERANCE * abs(last)
    return bool(is_sum and np.count_nonzero(np.abs(above) > 0) >= fewest)


def _is_no_chance(above: np.ndarray) -> bool:
    """Small whole numbers of both signs also add up to one of their own now and then."""
    is_spread = not (above < 0).any() or (above % 1 > 0).any()
    return bool(is_spread and len(np.unique(above)) > _FEW_VALUES)

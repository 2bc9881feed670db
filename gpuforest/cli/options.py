"""The options that describe a table's file, and those that set a forest's parameters."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import click

from gpuforest.cli.files.table import Dialect
from gpuforest.inputs.parsing.dates import DATE_ORDERS

Decorator: TypeAlias = Callable[[Any], Any]

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
_COUNT = click.IntRange(1)
_MARKS = {"point": ".", "comma": ","}


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _number_or_word(text: str) -> int | float | str:
    """The estimator checks the value. As there, 1 is a count and 1.0 is a fraction."""
    for read in (int, float):
        with suppress(ValueError):
            return read(text)
    return text


def _separator(text: str) -> str:
    separator = "\t" if text in ("tab", r"\t") else text
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise ValueError("Give one ASCII character, or the word tab.")
    return separator


def _encoding(name: str) -> str:
    try:
        "".encode(name)  # refuses codecs such as hex
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name} is not a known text encoding.") from None


def take(options: dict[str, Any], fields: tuple[str, ...]) -> dict[str, Any]:
    """Remove these options from the dict, and return them."""
    return {name: options.pop(name) for name in fields}


def take_dialect(options: dict[str, Any]) -> Dialect:
    dialect = Dialect(**take(options, Dialect._fields))
    return dialect._replace(decimal=_MARKS.get(dialect.decimal or ""))


table_options = _together(
    click.option("--sheet", metavar="NAME", help="The sheet to read, if several have the columns."),
    click.option(
        "--encoding",
        type=_encoding,
        metavar="NAME",
        default="utf-8",
        help="Of text files.  [utf-8]",
    ),
    click.option("--separator", type=_separator, metavar="CHAR", help="If not , ; | or tab."),
    click.option("--decimal", type=click.Choice(list(_MARKS)), help="Settles what 1,234 means."),
    click.option("--date-order", type=click.Choice(DATE_ORDERS), help="Settles 01/02/2024."),
    click.option(
        "--missing",
        multiple=True,
        metavar="TEXT",
        help="Marks a missing value. NA and the like then count as labels. May be repeated.",
    ),
)

role_options = _together(
    click.option(
        "--task",
        type=click.Choice(["classification", "regression"]),
        help="Inferred from the target if left out.",
    ),
    click.option(
        "--ignore", multiple=True, metavar="COLUMN", help="Leave a column out. May be repeated."
    ),
    click.option(
        "--categorical",
        multiple=True,
        metavar="COLUMN",
        help="Read a column's numbers or dates as labels. May be repeated.",
    ),
    click.option(
        "--groups",
        metavar="COLUMN",
        help="Rows that share its value, such as a patient's, are drawn and left out together.",
    ),
    click.option("--keep-case", is_flag=True, help="Tell the labels 'Aa' and 'aa' apart."),
)

device_options = _together(
    click.option("--device", metavar="NAME", default="auto", help="auto, cpu, cuda or cuda:N."),
    click.option("--jobs", "n_jobs", type=_COUNT, metavar="N", help="CPU threads.  [all]"),
)

# Each is passed on under the estimator's name for it, if the user sets it.
forest_options = _together(
    click.option(
        "--seed",
        "random_state",
        type=click.IntRange(0, 2**32 - 1),
        metavar="N",
        help="Repeats a fit exactly. Drawn and printed if left out.",
    ),
    click.option("--trees", "n_estimators", type=_COUNT, metavar="N", help="How many.  [100]"),
    click.option("--extra-trees", is_flag=True, help="Cut each column at random."),
    click.option(
        "--criterion",
        metavar="NAME",
        help="gini or entropy; squared_error or poisson.  [the first]",
    ),
    click.option(
        "--max-features",
        type=_number_or_word,
        metavar="N",
        help="Columns per node: a count, a fraction, sqrt or log2.  [sqrt; regression: 1.0]",
    ),
    click.option("--max-depth", type=_COUNT, metavar="N", help="Most levels of splits."),
    click.option("--min-samples-leaf", type=_COUNT, metavar="N", help="Fewest rows in a leaf."),
    click.option("--min-impurity-decrease", type=float, metavar="X", help="Least gain of a split."),
    click.option(
        "--max-samples",
        type=_number_or_word,
        metavar="N",
        help="Rows or groups drawn for a tree: a count or a fraction.",
    ),
    click.option(
        "--without-replacement",
        "bootstrap",
        flag_value=False,
        default=None,
        help="Draw no row twice for a tree. --max-samples is then 0.632 unless given.",
    ),
    click.option("--max-candidates", type=int, metavar="N", help="Bins per column, 2 to 256."),
    click.option(
        "--categorical-split",
        type=click.Choice(["subset", "multiway"]),
        help="Two sets of categories, or one branch for each.",
    ),
    click.option(
        "--class-weight",
        type=click.Choice(["balanced", "balanced_subsample"]),
        help="Give rare classes as much weight as common ones.",
    ),
    click.option("--voting", type=click.Choice(["soft", "hard"]), help="hard: one vote per tree."),
    click.option("--leaf-smoothing", type=float, metavar="X", help="1 is Laplace's correction."),
)

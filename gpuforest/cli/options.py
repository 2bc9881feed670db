"""The options that describe a table's file, and those that set a forest's parameters."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import click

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
        raise click.BadParameter("Give one ASCII character, or the word tab.")
    return separator


def _encoding(name: str) -> str:
    try:
        "".encode(name)  # refuses codecs such as hex
        return codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter(f"{name} is not a known text encoding.") from None


def take(options: dict[str, Any], record: Any) -> Any:
    """Remove the fields of a NamedTuple from the options, and return them as one."""
    return record._make(map(options.pop, record._fields))


table_options = _together(
    click.option("--sheet", metavar="NAME", help="The sheet to read, if several have the columns."),
    click.option(
        "--encoding",
        type=_encoding,
        metavar="NAME",
        default="utf-8",
        help="The encoding of text files.  [utf-8]",
    ),
    click.option(
        "--separator",
        type=_separator,
        metavar="CHAR",
        help="The separator of cells, if it is not , ; | or tab.",
    ),
    click.option(
        "--decimal",
        type=click.Choice(list(_MARKS)),
        callback=lambda context, option, word: _MARKS.get(word),
        help="The decimal mark, for numbers such as 1,234.",
    ),
    click.option(
        "--date-order",
        type=click.Choice(DATE_ORDERS),
        help="The order of day, month and year, for dates such as 01/02/2024.",
    ),
    click.option(
        "--missing",
        multiple=True,
        metavar="TEXT",
        help="A mark for a missing value. A word replaces NA and the like. May be repeated.",
    ),
)


def take_target(options: dict[str, Any]) -> None:
    """Check that the options name one thing to predict. --time then becomes the target."""
    time, event = options.pop("time"), options["event"]
    if time is None and event is None and not options["event_value"]:
        if options["target"] is None:
            raise click.UsageError("Missing option '--target', or '--time' and '--event'.")
    elif time is None or event is None:
        raise click.UsageError("A survival forest needs both --time and --event.")
    elif options["target"] is not None or options["task"]:
        raise click.UsageError("--time and --event take the place of --target and --task.")
    else:
        options["target"] = time


role_options = _together(
    click.option(
        "--time",
        metavar="COLUMN",
        help="In place of --target: the time until an event, or until the row was last seen.",
    ),
    click.option("--event", metavar="COLUMN", help="With --time: whether the row had the event."),
    click.option(
        "--event-value",
        multiple=True,
        metavar="TEXT",
        help="What marks an event in that column. May be repeated.  [1, true or yes]",
    ),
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
        help="Read a column's numbers or dates as categories. May be repeated.",
    ),
    click.option(
        "--groups",
        metavar="COLUMN",
        help="A column such as a patient's ID. Each tree draws or leaves out whole groups.",
    ),
    click.option("--keep-case", is_flag=True, help="Tell the categories 'Aa' and 'aa' apart."),
)


def _read_device(text: str) -> str | list[str]:
    return [name.strip() for name in text.split(",")] if "," in text else text


device_options = _together(
    click.option(
        "--device",
        type=_read_device,
        metavar="NAME",
        default="auto",
        help="auto, cpu, cuda, cuda:N, or several GPUs as in cuda:0,cuda:1.",
    ),
    click.option("--jobs", "n_jobs", type=_COUNT, metavar="N", help="CPU threads.  [all]"),
)

# Each is passed on under the estimator's name for it, if the user sets it.
forest_options = _together(
    click.option(
        "--seed",
        "random_state",
        type=click.IntRange(0, 2**32 - 1),
        metavar="N",
        help="The random seed. If left out, one is drawn and printed.",
    ),
    click.option(
        "--trees", "n_estimators", type=_COUNT, metavar="N", help="The number of trees.  [100]"
    ),
    click.option(
        "--auto", is_flag=True, help="Tune and blend many forests: slower, and more accurate."
    ),
    click.option("--effort", type=float, metavar="X", help="The work that --auto does.  [1]"),
    click.option("--scoring", metavar="NAME", help="The aim of --auto, such as roc_auc or f1."),
    click.option("--extra-trees", is_flag=True, help="Grow ExtraTrees: random thresholds."),
    click.option(
        "--intervals", is_flag=True, help="Grow a quantile forest, for `predict --interval`."
    ),
    click.option(
        "--criterion",
        metavar="NAME",
        help="gini or entropy for classification; squared_error, absolute_error or poisson for "
        "regression.  [gini; squared_error]",
    ),
    click.option(
        "--max-features",
        type=_number_or_word,
        metavar="N",
        help="Features per split: a count, a fraction, sqrt or log2.  [sqrt; regression: 1.0]",
    ),
    click.option("--max-depth", type=_COUNT, metavar="N", help="The maximum depth of a tree."),
    click.option(
        "--min-samples-leaf", type=_COUNT, metavar="N", help="The minimum number of rows in a leaf."
    ),
    click.option(
        "--min-impurity-decrease",
        type=float,
        metavar="X",
        help="The minimum decrease in impurity for a split.",
    ),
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
    click.option(
        "--max-candidates", type=int, metavar="N", help="Bins per feature at each node, 2 to 256."
    ),
    click.option(
        "--categorical-split",
        type=click.Choice(["subset", "multiway"]),
        help="Split into two sets of categories, or give each category a branch.",
    ),
    click.option(
        "--class-weight",
        type=click.Choice(["balanced", "balanced_subsample"]),
        help="Give rare classes as much weight as common ones.",
    ),
    click.option(
        "--voting",
        type=click.Choice(["soft", "hard"]),
        help="Average the probabilities (soft), or give each tree one vote (hard).",
    ),
    click.option(
        "--leaf-smoothing",
        type=float,
        metavar="X",
        help="Added to each class's count in a leaf. 1 is Laplace smoothing.",
    ),
)

"""What a fit found, as small tables of text that the terminal and the report both show."""

from unicodedata import combining, east_asian_width

import numpy as np
from sklearn.utils import Bunch

from gpuforest.cli.fit.fitting import Fit
from gpuforest.cli.fit.scores import Scores
from gpuforest.cli.messages import counted, listed, quote
from gpuforest.estimators.auto.base import summary_rows
from gpuforest.export.wording import printable
from gpuforest.plot.canvas import column_names

LEADING_COLUMNS = 10
_NAME_WIDTH = 40
_KIND_TITLES = {"number": "Numbers", "time": "Dates", "duration": "Times", "category": "Categories"}


def facts(fit: Fit) -> dict[str, str]:
    forest, request = fit.forest, fit.request
    n_rows, n_columns = fit.training.X.shape
    advice = "" if request.roles.task or request.roles.event else " (--task overrides this)"
    return {
        "Table": f"{request.table}: {counted(n_rows, 'row')}, {counted(n_columns, 'column')}",
        **({"Test table": str(request.test)} if request.test else {}),
        "Target": quote(request.roles.target),
        **_events(fit),
        "Task": f"{fit.task.name}, {fit.task.reason}{advice}",
        **_columns_by_kind(fit),
        **_missing(fit),
        **_repeats(fit),
        "Forest": f"{type(forest).__name__}, {counted(forest._fitted_model().n_trees, 'tree')}",
        "Seed": str(forest.random_state),
        "Device": f"{forest.device_}, {fit.seconds:.2f} s",
    }


def sections(fit: Fit) -> dict[str, list[list[str]]]:
    """Return each table's rows, of which the first is its header, by title."""
    found = {"Scores": _score_rows(fit.scores)} if fit.scores else {}
    if fit.request.auto:
        found["Members"] = summary_rows(fit.forest)
    for name, scores in fit.scores.items():
        if scores.confusion:
            found[f"Confusion matrix, {name.lower()}"] = scores.confusion
    if fit.importance is not None:
        found["Top features"] = _importance_rows(fit.importance, _short_names(fit))
    return found


def as_text(fit: Fit) -> str:
    parts = [list_facts(facts(fit))]
    parts += [f"{title}\n{_align(rows)}" for title, rows in sections(fit).items()]
    return "\n\n".join(parts)


def list_facts(facts: dict[str, str]) -> str:
    width = max(map(len, facts)) + 2
    return "\n".join(f"{name:<{width}}{printable(value)}" for name, value in facts.items())


def _short_names(fit: Fit) -> list[str]:
    return column_names(fit.forest._fitted_model().facts.schema, _NAME_WIDTH)


def _columns_by_kind(fit: Fit) -> dict[str, str]:
    schema = fit.forest._fitted_model().facts.schema
    names: dict[str, list[str]] = {title: [] for title in (*_KIND_TITLES.values(), "Empty")}
    for j, name in enumerate(_short_names(fit)):
        column = schema.column(j)
        names["Empty" if column.levels == {} else _KIND_TITLES[column.kind]].append(name)
    return {title: listed(found, 12) for title, found in names.items() if found}


def _events(fit: Fit) -> dict[str, str]:
    roles, y = fit.request.roles, fit.training.y
    if roles.event is None:
        return {}
    n_events, marks = int(y[:, 0].sum()), listed(roles.event_value) or "1, true or yes"
    rest = f"{len(y) - n_events:,} censored"
    return {"Events": f"{n_events:,}, where {quote(roles.event)} is {marks}; {rest}"}


def _missing(fit: Fit) -> dict[str, str]:
    columns = zip(_short_names(fit), fit.training.X, strict=True)
    gaps = {name: column.null_count() for name, column in columns if column.has_nulls()}
    return {"Missing": f"{counted(sum(gaps.values()), 'cell')}, in {listed(gaps)}"} if gaps else {}


def _repeats(fit: Fit) -> dict[str, str]:
    all_bags = fit.forest._fitted_model().facts.all_bags
    if not (all_bags and (groups := all_bags[-1].sampling.groups) and groups.are_copies):
        return {}
    n_copies = counted(len(groups.of_row) - groups.n_groups, "row")
    return {"Repeats": f"{n_copies}, each drawn together with the row that it repeats"}


def _score_rows(scores: dict[str, Scores]) -> list[list[str]]:
    rows = [["", "rows", *next(iter(scores.values())).measures]]
    for name, one in scores.items():
        rows.append([name, f"{one.n_rows:,}", *map(_figure, one.measures.values())])
    return rows


def _importance_rows(found: Bunch, names: list[str]) -> list[list[str]]:
    means, errors = found.importances_mean, found.importances_se
    leading = np.argsort(-means, kind="stable")[:LEADING_COLUMNS]
    figures = _in_one_format(np.column_stack([means, errors])[leading])
    header = ["feature shuffled", found.measure, "standard error"]
    return [header, *([names[j], *pair] for j, pair in zip(leading, figures, strict=True))]


def _in_one_format(values: np.ndarray) -> list[list[str]]:
    """Give the largest value four digits and the rest as many decimals, so that they line up."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    decimals = max(3 - int(np.floor(np.log10(largest))), 0)
    style = f"z,.{decimals}f" if 1e-6 <= largest < 1e15 else "z.3e"
    return [["-" if np.isnan(x) else format(x, style) for x in row] for row in values]


def _figure(value: float) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:#.4g}"


def _align(rows: list[list[str]]) -> str:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for name, *figures in cells:
        padded = (" " * (n - _width(x)) + x for x, n in zip(figures, widths[1:], strict=True))
        lines.append("  ".join(["", name + " " * (widths[0] - _width(name)), *padded]))
    return "\n".join(lines)


def _width(text: str) -> int:
    """In a terminal a Chinese character takes two places, and an accent none."""
    return sum(1 + (east_asian_width(c) in ("W", "F")) for c in text if not combining(c))

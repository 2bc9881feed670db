"""What a fit found, as small tables of text that the terminal and the report both show."""

from typing import NamedTuple

import numpy as np

from gpuforest.cli.fitting import Fit
from gpuforest.cli.messages import counted, listed, quote
from gpuforest.cli.scores import Scores
from gpuforest.export.wording import printable

LEADING_COLUMNS = 10
_KIND_TITLES = {"number": "Numbers", "time": "Dates", "duration": "Times", "category": "Categories"}


class Section(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header


def facts(fit: Fit) -> dict[str, str]:
    forest, request = fit.forest, fit.request
    n_rows, n_columns = fit.training.X.shape
    advice = "" if request.roles.task else " (--task overrides this)"
    return {
        "Table": f"{request.table}: {counted(n_rows, 'row')}, {counted(n_columns, 'column')}",
        **({"Test table": str(request.test)} if request.test else {}),
        "Target": quote(request.roles.target),
        "Task": f"{fit.task.name}, {fit.task.reason}{advice}",
        **_columns_by_kind(fit),
        **_missing(fit),
        "Forest": f"{type(forest).__name__}, {counted(len(forest), 'tree')}",
        "Seed": str(forest.random_state),
        "Device": f"{forest.device_}, {fit.seconds:.2f} s",
    }


def sections(fit: Fit) -> list[Section]:
    found = [Section("Scores", _score_rows(fit.assessment.scores))] if fit.assessment.scores else []
    found += [
        Section(f"Confusion matrix, {name.lower()}", scores.confusion)
        for name, scores in fit.assessment.scores.items()
        if scores.confusion
    ]
    importances, names = fit.forest.feature_importances_, fit.forest.feature_names_in_
    leading = np.argsort(-importances, kind="stable")[:LEADING_COLUMNS]
    rows = [[names[j], f"{importances[j]:.3f}"] for j in leading]
    return [*found, Section("Leading columns", [["column", "importance"], *rows])]


def as_text(fit: Fit) -> str:
    parts = [list_facts(facts(fit))]
    parts += [f"{title}\n{_align(rows)}" for title, rows in sections(fit)]
    return "\n\n".join(parts)


def list_facts(facts: dict[str, str]) -> str:
    width = max(map(len, facts)) + 2
    return "\n".join(f"{name:<{width}}{printable(value)}" for name, value in facts.items())


def _columns_by_kind(fit: Fit) -> dict[str, str]:
    schema = fit.forest._fitted_model().facts.schema
    names: dict[str, list[str]] = {title: [] for title in (*_KIND_TITLES.values(), "Unused IDs")}
    for j, name in enumerate(schema.names):
        column = schema.column(j)
        names["Unused IDs" if column.levels == {} else _KIND_TITLES[column.kind]].append(name)
    return {title: listed(found, 12) for title, found in names.items() if found}


def _missing(fit: Fit) -> dict[str, str]:
    gaps = {column.name: column.null_count() for column in fit.training.X if column.has_nulls()}
    return {"Missing": f"{counted(sum(gaps.values()), 'cell')}, in {listed(gaps)}"} if gaps else {}


def _score_rows(scores: dict[str, Scores]) -> list[list[str]]:
    rows = [["", "rows", *next(iter(scores.values())).measures]]
    for name, one in scores.items():
        rows.append([name, f"{one.n_rows:,}", *map(_figure, one.measures.values())])
    return rows


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:#.4g}"


def _align(rows: list[list[str]]) -> str:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in cells
    )

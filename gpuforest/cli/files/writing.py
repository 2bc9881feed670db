"""Where outputs may go, and a table with its new columns as CSV, TSV, Parquet or a workbook."""

import codecs
import io
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import polars as pl

from gpuforest.cli.files import copies
from gpuforest.cli.files.reading import PARQUET
from gpuforest.cli.files.sheets import check_size, make_workbook
from gpuforest.cli.files.table import as_frame
from gpuforest.cli.messages import Mistake, counted, note
from gpuforest.cli.predicting import Predictions

_CELLS_AT_ONCE = 2**21
_FORMULA = r"^\s*[-+=@]\s*\S"
# These start like a formula and compute nothing: "-5", "-1e-07", "+49 30 1234", "-0:30:00", "--".
_HARMLESS = r"^\s*(?:[-+]\p{Sc}?[\d\s.,:]+(?:[eE][-+]?\d+)?[%\p{Sc}]?|-inf|[-+]+)\s*$"


def check_outputs(outputs: dict[str, Path], inputs: list[Path]) -> None:
    """Refuse an output that is an input or another output, or that cannot be written."""
    taken = list(inputs)
    for option, path in outputs.items():
        real = Path(os.path.realpath(path))
        if clash := next((other for other in taken if _is_same(real, other)), None):
            raise Mistake(f"{option} {path} would overwrite {clash}. Choose another name.")
        if real.exists() and not (real.is_file() and os.access(real, os.W_OK)):
            raise Mistake(f"{option} {path} is read-only, or not a regular file.")
        try:
            tempfile.TemporaryFile(dir=real.parent).close()
        except OSError as error:
            raise Mistake(f"{option}: cannot write in {real.parent}: {error.strerror}.") from None
        taken.append(path)


def _is_same(real: Path, other: Path) -> bool:
    """`samefile` also sees hard links, and letter case on a disk that ignores it."""
    other = Path(os.path.realpath(other))
    return real.samefile(other) if real.exists() and other.exists() else real == other


def choose_writer(path: Path) -> Callable[[Predictions, BinaryIO], None]:
    writers: dict[str, Callable[[Predictions, BinaryIO], None]] = {
        ".csv": _write_text,
        ".tsv": partial(_write_text, separator="\t"),
        ".xlsx": _write_workbook,
        **dict.fromkeys(PARQUET, _write_parquet),
    }
    if path.suffix.lower() not in writers:
        raise Mistake(f"--output {path} must end in .csv, .tsv, .parquet or .xlsx.")
    return writers[path.suffix.lower()]


def _write_text(result: Predictions, file: BinaryIO, separator: str | None = None) -> None:
    """Write UTF-8 with the input's separator and decimal mark."""
    table = result.table
    mark = result.decimal_mark if table.separator else "."
    named = [(name, copies.text_column(table, j)) for j, name in enumerate(table.header)]
    named += [(one.name, copies.spell(one.name, one, mark)) for one in result.added]
    columns = [pl.Series([name]).append(text) for name, text in named]
    # Of a column of numbers or dates, only the name can be a formula.
    amounts = {j for j, kind in result.kinds.items() if kind != "category" and table.separator}
    amounts |= {
        j for j, one in enumerate([*table.columns, *result.added]) if one.dtype.is_numeric()
    }
    texts = [one[:1] if j in amounts else one for j, one in enumerate(columns)]
    # A text file's own cells go back as they came: they are no more of a formula than they were.
    n_own = len(table.columns) if table.separator else 0
    if n_cells := _count_formulas(texts[:n_own]):
        note(
            f"A spreadsheet may take {counted(n_cells, 'cell')} of {table.path} for "
            "formulas. They are copied as they are; .xlsx output would keep them as text."
        )
    if n_cells := _count_formulas(texts[n_own:]):
        columns[n_own:] = _guard(columns[n_own:])
        note(
            f"Put an apostrophe before {counted(n_cells, 'cell')} that a spreadsheet would take "
            "for formulas. Output in .xlsx or .parquet keeps them exactly."
        )
    frame = as_frame(columns).select(pl.all().replace("", None))  # or it would be quoted
    separator = separator or (table.separator or ",").replace("\t", ",")
    if table.has_bom or table.dialect.encoding != "utf-8":
        file.write(codecs.BOM_UTF8)
    for rows in frame.iter_slices(max(_CELLS_AT_ONCE // frame.width, 1)):
        text = io.BytesIO()  # Polars 1 would not report that its last write met a full disk
        rows.write_csv(text, include_header=False, separator=separator)
        file.write(text.getbuffer())


def _is_formula(text: pl.Expr) -> pl.Expr:
    return text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)


def _count_formulas(columns: list[pl.Series]) -> int:
    if not columns:
        return 0
    return pl.select(_is_formula(pl.lit(pl.concat(columns, rechunk=True))).sum()).item()


def _guard(columns: list[pl.Series]) -> list[pl.Series]:
    """An apostrophe is the only way for a text file to tell a spreadsheet that a cell is text."""
    cells = pl.all()
    guarded = pl.when(_is_formula(cells)).then(cells.str.replace("^", "'")).otherwise(cells)
    return as_frame(columns).select(guarded).get_columns()


def _write_parquet(result: Predictions, file: BinaryIO) -> None:
    columns: dict[str, pl.Series] = {}
    for j, name in enumerate(result.table.header):
        if not name or name in columns:  # Parquet needs distinct names
            name = f"{name or 'column'}_{j + 1}"
        columns[name] = copies.parquet_column(result, j)
    data = io.BytesIO()  # Polars would report a full disk as a fault in the file
    pl.DataFrame(columns).hstack(result.added).write_parquet(data)
    file.write(data.getbuffer())


def _write_workbook(result: Predictions, file: BinaryIO) -> None:
    table = result.table
    header = [*table.header, *(column.name for column in result.added)]
    check_size(len(table.row_numbers), len(header))
    columns = [copies.sheet_column(result, j) for j in range(len(table.columns))]
    columns += [copies.sheet_cells(column.name, column) for column in result.added]
    file.write(make_workbook(header, columns))

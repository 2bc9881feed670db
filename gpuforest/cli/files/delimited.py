"""CSV and TSV files, read as text so that no cell changes."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from gpuforest.cli.files.table import HEAD_ROWS, Dialect, Header, RawTable, find_header
from gpuforest.cli.messages import Mistake, counted, quote

SEPARATORS = "\t;|,"  # the first wins a tie, so that a lone column may hold decimal commas
_BLOCK_BYTES = 2**24  # no row may be longer
_QUICK_BLOCK_BYTES, _COLUMN_BYTES = 2**20, 2**12
_HEAD_BYTES = 2**22
_PIECE_CHARACTERS = 2**18


def read_delimited(path: Path, wanted: Sequence[str], dialect: Dialect) -> RawTable:
    data = _read_as_utf8(path, dialect.encoding)
    separator, header = _find_layout(data[:_HEAD_BYTES], dialect.separator or SEPARATORS, wanted)
    header.check(path, wanted)
    if len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:]):
        # Arrow sees a quote only right after the separator.
        data = re.sub(f'(?<={re.escape(separator)}) +"(?!")'.encode(), b'"', data)
    cells, row_numbers = _parse(path, data, separator, header)
    frame = cast(pl.DataFrame, pl.from_arrow(cells, rechunk=False))  # joining would copy them all
    names, body, has_bom = list(frame.row(0)), frame[1:].get_columns(), data.startswith(BOM_UTF8)
    return RawTable(path, dialect, names, body, pl.Series(row_numbers[1:]), separator, has_bom)


def _read_as_utf8(path: Path, encoding: str) -> bytes:
    """Return the text and an extra empty line, which lands in the last cell if a quote is open."""
    data = io.BytesIO()
    try:
        with path.open(encoding=encoding, newline="") as file:
            data.writelines(map(str.encode, iter(partial(file.read, _PIECE_CHARACTERS), "")))
    except UnicodeError:
        raise Mistake(
            f"{path} is not {encoding} text. Name its encoding, such as --encoding cp1252 "
            "(Excel's CSV in western Europe and America) or --encoding utf-16."
        ) from None
    data.write(b"\n" if data.getbuffer()[-1:] == b"\n" else b"\n\n")
    return data.getvalue()


def _find_layout(head: bytes, separators: str, wanted: Sequence[str]) -> tuple[str, Header]:
    """The right separator is the one that sets the wanted names apart."""
    search = cache(lambda separator: find_header(_first_rows(head, separator), wanted))
    # One that does not occur gives a lone column, and so cannot beat two with a wanted name.
    for some in ([one for one in separators if one.encode() in head], separators):
        best = max(some, key=lambda separator: search(separator).rank, default="")
        if best and search(best).rank > (bool(wanted), 1):
            break
    return best, search(best)


def _first_rows(head: bytes, separator: str) -> list[list[str]]:
    csv.field_size_limit(_HEAD_BYTES)
    text = io.TextIOWrapper(io.BytesIO(head), "utf-8-sig", "ignore", "")  # a letter may be cut
    rows = islice(csv.reader(text, delimiter=separator), HEAD_ROWS)
    return [[cell.replace('"', "") for cell in row] if '"' in "".join(row) else row for row in rows]


def _parse(path: Path, data: bytes, separator: str, header: Header) -> tuple[pa.Table, np.ndarray]:
    """Return the rows from the header down, and the number of each."""
    width = len(header.cells)
    misfits: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits.append(row)
        is_blank = not row.text.replace(separator, "").strip()
        return "skip" if row.number <= header.row or is_blank else "error"

    try:
        cells = _split(data, separator, width)
    except pa.ArrowInvalid:
        try:
            cells = _split(data, separator, width, set_aside)
        except pa.ArrowInvalid as error:
            raise _misfit(path, misfits[-1] if misfits else None, error) from None
    numbers = np.arange(1, len(cells) + len(misfits) + 1)
    numbers = np.delete(numbers, [row.number - 1 for row in misfits]) if misfits else numbers
    if cells[-1][-1].as_py():
        raise Mistake(f"{path}, row {numbers[-1]}: a quote is opened and never closed.")
    first = np.searchsorted(numbers, header.row + 1)
    return cells[first : max(len(cells) - 1, first + 1)], numbers[first:-1]


def _split(
    data: bytes, separator: str, width: int, set_aside: Callable[..., str] | None = None
) -> pa.Table:
    """With `set_aside` this is slower, as Arrow numbers the rows only on one thread."""
    names = list(map(str, range(width)))
    # Small blocks stay in the cache, but each makes a piece of every column.
    quick_bytes = min(max(_QUICK_BLOCK_BYTES, width * _COLUMN_BYTES), _BLOCK_BYTES)
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            column_names=names,
            use_threads=not set_aside,
            block_size=_BLOCK_BYTES if set_aside else quick_bytes,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )


def _misfit(path: Path, row: pyarrow.csv.InvalidRow | None, error: Exception) -> Mistake:
    if row is None or str(row.number) not in str(error):
        return Mistake(
            f"{path} cannot be split into rows. Look for a quote that is never closed, or a row "
            f"of more than {_BLOCK_BYTES >> 20} MiB."
        )
    return Mistake(
        f"{path}, row {row.number}: it has {counted(row.actual_columns, 'cell')}, and the header "
        f"has {row.expected_columns}. Correct or delete the row {quote(row.text, 40)}. A cell that "
        "holds the separator or a quote must be in quotes."
    )

"""Runs a peer that is written in R: tables go in, and timings and predictions come out."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# Arrays cross as raw float64 in R's column-major order, so no digit is lost. NaN becomes NA.
_PRELUDE = """
.take <- function(name, shape) {
    values <- readBin(paste0(name, ".in"), "double", prod(shape))
    values[is.nan(values)] <- NA
    if (length(shape) > 1) array(values, shape) else values
}
.take_frame <- function(name, shape, names, levels) {
    frame <- setNames(as.data.frame(.take(name, shape)), names)
    for (j in which(levels > 0)) frame[[j]] <- factor(frame[[j]], seq_len(levels[j]) - 1)
    frame
}
give <- function(name, value) {
    numbers <- function(column) as.double(column) - is.factor(column)
    if (is.data.frame(value)) value <- do.call(cbind, lapply(value, numbers))
    shape <- if (is.null(dim(value))) length(value) else dim(value)
    writeBin(as.double(c(length(shape), shape, numbers(value))), paste0(name, ".out"))
}
timed <- function(name, work) {
    spent <- system.time(result <- work)
    cpu <- spent[["user.self"]] + spent[["sys.self"]]
    writeBin(c(spent[["elapsed"]], cpu), paste0(name, ".time"))
    invisible(result)
}
"""


class Answer(NamedTuple):
    values: dict[str, np.ndarray]  # float64, from `give(name, value)`
    seconds: dict[str, float]  # by the clock, from `timed(name, expression)`
    cpu_seconds: dict[str, float]  # of all threads


def run_r(script: str, timeout: float | None = None, **inputs: Any) -> Answer:
    """Run the script with `Rscript`, with a variable for each input.

    An array becomes a vector or a matrix, and a pandas table a data frame. Its categorical columns
    become factors of their codes, and come back as those codes. A number or a string stays one.
    The script returns results with `give`, and `timed` returns the value of its expression.
    """
    if not (program := shutil.which("Rscript")):
        raise FileNotFoundError("This comparison needs R: put Rscript on the PATH.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [f"{key} <- {_send(folder, key, value)}" for key, value in inputs.items()]
        (folder / "peer.R").write_text("\n".join([_PRELUDE, *lines, script]))
        done = subprocess.run(
            [program, "peer.R"], cwd=folder, capture_output=True, text=True, timeout=timeout
        )
        if done.returncode:
            raise RuntimeError(f"R failed with status {done.returncode}: {done.stderr[-1000:]}")
        spent = {path.stem: np.fromfile(path).tolist() for path in folder.glob("*.time")}
        values = {path.stem: _receive(path) for path in folder.glob("*.out")}
    return Answer(values, *({key: both[i] for key, both in spent.items()} for i in (0, 1)))


def _send(folder: Path, name: str, value: Any) -> str:
    """Return an expression in R for the value, and write the file that it reads."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if np.isscalar(value):
        return json.dumps(np.asarray(value).item())
    reader, more = ".take", ""
    if hasattr(value, "columns"):
        columns = [value[column] for column in value.columns]
        levels = [len(one.cat.categories) if one.dtype == "category" else 0 for one in columns]
        reader, more = ".take_frame", f", {_vector(map(str, value.columns))}, {_vector(levels)}"
        value = np.column_stack([_numbers(one) for one in columns])
    array = np.asarray(value, np.float64)
    array.ravel(order="F").tofile(folder / f"{name}.in")
    return f'{reader}("{name}", {_vector(array.shape)}{more})'


def _numbers(column: Any) -> np.ndarray:
    numbers = column.cat.codes.where(column.notna()) if column.dtype == "category" else column
    return numbers.to_numpy(np.float64, na_value=np.nan)


def _vector(items: Any) -> str:
    return f"c({', '.join(map(json.dumps, items))})"


def _receive(path: Path) -> np.ndarray:
    numbers = np.fromfile(path)
    shape, values = np.split(numbers[1:], [int(numbers[0])])
    return values.reshape(shape.astype(int), order="F")

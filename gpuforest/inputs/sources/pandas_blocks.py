"""A pandas frame's cells, straight from its blocks. Every use of pandas' private API is here.

A frame from `read_csv` or Dask has a block for each column, and any selection copies them all.
"""

from collections import defaultdict
from typing import Any

import numpy as np

_FEW_BLOCKS = 32


def lone_cells(frame: Any) -> list[Any]:
    """Return the cells of a frame of one row. `iloc` takes as long as the prediction."""
    cells = [None] * frame.shape[1]
    for block in frame._mgr.blocks:
        values = block.values
        if type(values) is np.ndarray:
            found = values.ravel().tolist()
        else:
            found = [values[i, 0] for i in range(len(values))] if values.ndim == 2 else [values[0]]
        for j, cell in zip(block.mgr_locs.as_array.tolist(), found, strict=True):
            cells[j] = cell
    return cells


def number_columns(frame: Any) -> dict[np.dtype, list[int]]:
    """Return the places of the columns of each of NumPy's types of number."""
    groups = defaultdict(list)
    for j, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            groups[dtype].append(j)
    return dict(groups)


def take_numbers(frame: Any, places: list[int]) -> np.ndarray:
    """Return (n_rows, len(places)): rising places among `number_columns`, all of one type."""
    if len(places) == frame.shape[1]:
        return frame.to_numpy()
    if not is_scattered(frame):
        return frame.take(places, axis=1).to_numpy()
    blocks, wanted = frame._mgr.blocks, (frame._mgr.blknos[places], frame._mgr.blklocs[places])
    pairs = zip(*(one.tolist() for one in wanted), strict=True)
    return np.array([blocks[block].values[place] for block, place in pairs]).T


def is_scattered(frame: Any) -> bool:
    # A stand-in for pandas, such as cudf.pandas, may have no blocks.
    return len(getattr(getattr(frame, "_mgr", None), "blocks", ())) > _FEW_BLOCKS

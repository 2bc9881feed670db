"""Other libraries' data that neither NumPy nor CuPy takes as it is: cuDF's, and bfloat16."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_cudf


def is_cudf(values: Any) -> bool:
    cudf = get_cudf()
    return cudf is not None and isinstance(values, cudf.DataFrame | cudf.Series | cudf.Index)


def is_plain_column(values: Any) -> bool:
    """Say whether a cuDF object is one whole array of numbers, which CuPy can share."""
    if not isinstance(values, get_cudf().Series) or not isinstance(values.dtype, np.dtype):
        return False
    return values.dtype.kind in "biuf" and len(values) > 0 and not values.null_count


def widened(array: Any) -> Any:
    """Return bfloat16 as float32, which holds it exactly, and anything else as it is.

    The array's own library converts it, where it lies: PyTorch cannot hand it to NumPy, nor to CuPy
    unless ml_dtypes is installed.
    """
    dtype = getattr(array, "dtype", None)
    if isinstance(dtype, np.dtype):  # JAX's too
        return array.astype(np.float32) if dtype.type.__name__ == "bfloat16" else array
    return array.float() if str(dtype) == "torch.bfloat16" else array


def readable(values: Any) -> Any:
    """Return what is no GPU array in a form that NumPy can read."""
    return values.to_pandas() if is_cudf(values) else widened(values)

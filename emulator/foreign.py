"""Stand-ins for other libraries' GPU arrays, which are written and recycled on their own stream."""

from typing import Any

import numpy as np

from emulator import arrays, streams


class ForeignArray:
    """Is handed over by DLPack, as JAX's arrays are. The work that fills it is still running."""

    def __init__(self, values: np.ndarray, stream: streams.Stream | None = None) -> None:
        self._stream = stream or streams.Stream(non_blocking=True)
        self.dtype, self.shape = values.dtype, values.shape
        is_wide = values.dtype.name != "bfloat16"
        with self._stream:
            self._array = arrays.upload(values if is_wide else values.view(np.uint16))
        self._values = values

    def astype(self, dtype: Any) -> "ForeignArray":
        return ForeignArray(self._values.astype(dtype), self._stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> arrays.Capsule:
        if self.dtype != self._array.dtype:  # as CuPy says without ml_dtypes
            raise NotImplementedError("CuPy does not support bfloat16.")
        with self._stream:
            return self._array.__dlpack__(**options)

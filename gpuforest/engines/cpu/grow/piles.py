"""Arrays that grow as results come in."""

import numpy as np


class Pile:
    """Parts laid end to end. Joining them only at the end would hold everything twice."""

    def __init__(self, like: np.ndarray, n_parts: int) -> None:
        """Reserve room for n_parts like this one, and a margin. Untouched room takes no memory."""
        self._array = np.empty((len(like) * n_parts * 5 // 4, *like.shape[1:]), like.dtype)
        self.length = 0

    @property
    def n_bytes(self) -> int:
        return self._array[: self.length].nbytes

    def add(self, part: np.ndarray) -> None:
        start, self.length = self.length, self.length + len(part)
        if self.length > len(self._array):
            self._fit()
        self._array[start : self.length] = part

    def finish(self) -> np.ndarray:
        self._fit()
        return self._array

    def _fit(self) -> None:
        self._array.resize((self.length, *self._array.shape[1:]), refcheck=False)

"""Many cells have few shapes, so a pattern is matched once for each shape and not for each cell."""

from collections.abc import Sequence

import numpy as np

from gpuforest.inputs.objects import factorize

_TO_ONES = bytes.maketrans(b"23456789", b"11111111")


def find_shapes(cells: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct cells once the digits 2 to 9 are 1, and each cell's place among them."""
    shapes = "\0".join(cells).encode(errors="surrogatepass").translate(_TO_ONES).split(b"\0")
    if len(shapes) != len(cells):  # some cell holds the separator
        return list(cells), np.arange(len(cells))
    distinct, places = factorize(shapes)
    return [shape.decode(errors="surrogatepass") for shape in distinct], places

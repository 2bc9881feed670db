"""SplitMix64 on whole arrays, NumPy's or CuPy's."""

from types import ModuleType

import numpy as np

from gpuforest.model.forest import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def mix(keys: Array) -> Array:
    """Return a one-to-one hash of uint64 keys, in which 0 stays 0."""
    for shift, factor in _MIXERS:
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys


def shuffled_order(n_rows: int, seed: int, xp: ModuleType) -> Array:
    """Return 0..n_rows-1 as int32, in the order of their hashes."""
    rows = xp.arange(n_rows, dtype=np.uint64)
    row_bits = np.uint64(2 ** n_rows.bit_length() - 1)
    keys = mix(rows * GOLDEN + np.uint64(seed)) & ~row_bits | rows
    keys.sort()
    return (keys & row_bits).astype(np.int32)

"""The rows in order of time, and the targets that the growers get. Serves NumPy and CuPy alike."""

from types import ModuleType

import numpy as np

from gpuforest.engines.interface import Engine, Timeline
from gpuforest.model.forest import Array

_SCORE_BITS = 15  # after the point, of a root's score


def order_times(signed: Array, xp: ModuleType) -> tuple[Timeline, Array]:
    """Return the timeline of some `read_outcomes`, and their times in its order."""
    bits = xp.ascontiguousarray(signed).view(np.uint64)
    is_censored = bits >> np.uint64(63)
    keys = (bits << np.uint64(1)) - is_censored  # twice the time's bits, and 1 if censored
    order = xp.argsort(keys)
    keys = keys[order]
    is_censored = (keys & np.uint64(1)).astype(np.int64)
    is_new = is_censored == 0
    is_new[1:] &= keys[1:] != keys[:-1]
    ranks = xp.cumsum(is_new)
    timeline = Timeline(order, 2 * ranks + is_censored, int(ranks[-1]).bit_length())
    return timeline, (keys >> np.uint64(1)).view(np.float64)


def order_kept(signed: Array, keep: np.ndarray | None, engine: Engine) -> tuple[Timeline, Array]:
    """Return `order_times` of only the rows with weight, numbered as among all."""
    if keep is None:
        timeline, times = order_times(signed, engine.xp)
    else:
        kept = engine.adopt(np.flatnonzero(keep))
        timeline, times = order_times(signed[kept], engine.xp)
        timeline = timeline._replace(order=kept[timeline.order])
    if not timeline.rank_bits:
        which = "samples" if keep is None else "samples that have weight"
        raise ValueError(f"All {which} are censored, and a survival forest needs some events.")
    return timeline, times


def targets_of_kept(values: Array, keep: np.ndarray | None, engine: Engine) -> Array:
    """Return `growth_targets` for a plan's values."""
    return growth_targets(order_kept(values[:, 0], keep, engine)[0], len(values), engine.xp)


def growth_targets(timeline: Timeline, n_rows: int, xp: ModuleType) -> Array:
    """Return the targets of the `logrank` objective: float64 (n_rows, 1), from 32 to 64.

    Each is 62 plus the row's unweighted log-rank score, so that its mean can order categories and
    prune trees. Its low 32 bits, which are worth less than the score's last, are the row's code.
    """
    order, codes, _ = timeline
    first, end = (xp.searchsorted(codes, codes, side) for side in ("left", "right"))
    is_event = 1 - (codes & 1)
    hazards = (is_event << 32) // (len(codes) - first)  # of each of the tied events
    scores = (30 + is_event << 32) - xp.cumsum(hazards)[end - 1]
    targets = xp.zeros((n_rows, 1))
    targets[order, 0] = 32 + (scores >> 32 - _SCORE_BITS << 32 | codes) * 2.0 ** -(32 + _SCORE_BITS)
    return targets

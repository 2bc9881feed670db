"""Which shard each row of a partitioned fit goes to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuforest.dask.cluster import Cluster
from gpuforest.dask.parts import Part, map_parts
from gpuforest.training.groups import group_labels, read_groups


class Dealt(NamedTuple):
    """The shard and the group of some rows."""

    shards: np.ndarray
    groups: np.ndarray | None  # int32, numbered over the whole table


def deal(seed: int, rows: range, n_shards: int) -> np.ndarray:
    """Return the shard of each of these rows, which depends on nothing but the arguments.

    Each round of `n_shards` rows gives one to every shard, so a sorted file is divided as evenly
    as it can be. A round starts at a random shard, or a file that repeats itself would not be.
    """
    rounds, place = np.divmod(np.arange(rows.start, rows.stop), n_shards)
    first, last = int(rounds[0]), int(rounds[-1])
    # NumPy keeps a bit generator's raw stream the same in all versions, unlike a Generator's.
    starts = np.random.PCG64(seed).advance(first).random_raw(last - first + 1) % n_shards
    shards = (starts.astype(np.int64)[rounds - first] + place) % n_shards
    return shards.astype(np.min_scalar_type(n_shards))


def deal_groups(cluster: Cluster, seed: int, parts: Sequence[Part], n_shards: int) -> list[Dealt]:
    """Deal whole groups, the largest first so that the shards get about as many rows."""
    found = cluster.gather(map_parts(cluster, _own_groups, parts))
    labels = [labels for labels, _ in found]
    if len({one.dtype.kind for one in labels}) > 1:  # NumPy would round or spell some of them
        labels = [one.astype(object) for one in labels]
    ends = np.cumsum(list(map(len, labels)))
    numbers = np.split(read_groups(np.concatenate(labels), ends[-1]), ends[:-1])
    groups = [whole[own] for whole, (_, own) in zip(numbers, found, strict=True)]
    sizes = np.bincount(np.concatenate(groups))
    if len(sizes) < n_shards:
        raise ValueError(
            f"The rows are dealt into {n_shards} shards, each of which takes whole groups, and "
            f"groups has only {len(sizes)}. Pass a lower n_shards, or smaller groups."
        )
    shard_of = deal(seed, range(len(sizes)), n_shards)[np.argsort(-sizes, kind="stable").argsort()]
    return [Dealt(shard_of[one], one) for one in groups]


def _own_groups(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """Return a part's distinct labels, and each row's place among them."""
    numbers = read_groups(part.groups, len(part.rows))
    return group_labels(part.groups).ravel()[np.unique(numbers, return_index=True)[1]], numbers

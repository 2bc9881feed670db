"""Where a fit's finished trees wait: on the device, or on the host when room is short."""

from concurrent.futures import Future, ThreadPoolExecutor

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.memory import has_bytes, lasting
from gpuforest.engines.cuda.runtime.streaming import download
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.model.forest import (
    Array,
    Forest,
    Shares,
    concatenate,
    count_bytes,
    move_forest,
    shift_level_sets,
)
from gpuforest.runtime.memory import require_memory

ROOM = 2.5  # times its size keeps a forest on the device: joining its batches takes twice
SPARE = 1.1  # times the expected size is reserved on the host, where unused pages cost nothing


class FinishedTrees:
    """Collects the batches of a forest of `n_trees`. Use it in a `with` block."""

    def __init__(self, n_trees: int, tuning: Tuning) -> None:
        self._n_trees, self._tuning = n_trees, tuning
        self.on_device: list[Forest] = []
        self._sizes: list[int] = []  # the splits of each tree on the host
        self._piles: list[_Pile] = []  # one for each array
        self._width: int | None = None  # of Shares
        self._mover: ThreadPoolExecutor | None = None  # from the first move on
        self._moving: Future[None] | None = None

    def __enter__(self) -> "FinishedTrees":
        return self

    def __exit__(self, *error: object) -> None:
        if self._mover:
            self._mover.shutdown()

    def add(self, forest: Forest) -> None:
        self.on_device.append(forest)
        if self._mover or not self._will_fit():
            self.start_to_move()

    def start_to_move(self) -> None:
        """Move all trees to the host, these and the later ones, while the next ones grow."""
        if not self._mover:
            advice = "Grow fewer trees, or set min_samples_leaf, max_depth or max_samples."
            require_memory(self._expected_bytes()[1], "The forest", advice)
            self._mover = ThreadPoolExecutor(1)
        self.wait()
        forests, self.on_device = self.on_device, []
        device, written = cp.cuda.runtime.getDevice(), cp.cuda.get_current_stream().record()

        def move() -> None:
            with cp.cuda.Device(device), cp.cuda.Stream(non_blocking=True) as stream:
                stream.wait_event(written)
                while forests:
                    self._append(forests.pop(0))

        self._moving = self._mover.submit(move)

    def wait(self) -> bool:
        """Finish the last move. Return whether there was one."""
        moving, self._moving = self._moving, None
        if moving:
            moving.result()
        return bool(moving)

    def forest(self) -> Forest:
        if len(self.on_device) == 1:
            return self.on_device[0]
        if self.on_device:
            try:
                with lasting():
                    return concatenate(self.on_device, cp)
            except MemoryError:
                pass
            self.start_to_move()
        self.wait()
        arrays: list[Array] = [pile.array[: pile.n] for pile in self._piles]
        if self._width is not None:
            arrays[-4:] = [Shares._make([*arrays[-4:], self._width])]
        return Forest._make([np.cumsum([0, *self._sizes], dtype=np.int64), *arrays])

    def _will_fit(self) -> bool:
        if self.on_device[0].n_trees == self._n_trees:
            return True
        held, expected = self._expected_bytes()
        return has_bytes(int(ROOM * expected) - held)

    def _expected_bytes(self) -> tuple[int, int]:
        """Return the size of the trees on the device, and that of all if they are like those."""
        held = sum(count_bytes(forest, move_forest) for forest in self.on_device)
        return held, held * self._n_trees // sum(forest.n_trees for forest in self.on_device)

    def _append(self, forest: Forest) -> None:
        """Do what `concatenate` does, without ever holding the forest twice."""
        table, piles = forest.values, self._piles
        arrays = [*forest[1:-1], *(table[:-1] if isinstance(table, Shares) else [table])]
        is_first = not piles
        if is_first:
            piles += map(_Pile, arrays)
        n_sets = piles[1].n
        if isinstance(table, Shares):
            self._width, n_mixed, n_shares = table.width, max(piles[-3].n - 1, 0), piles[-1].n
            arrays[-3] = table.start if is_first else table.start[1:]
        self._sizes += np.diff(forest.split_start).tolist()
        growth = SPARE * self._n_trees / len(self._sizes)
        new = [pile.add(one, growth, self._tuning) for pile, one in zip(piles, arrays, strict=True)]
        if n_sets:
            shift_level_sets(new[0], n_sets)
        if isinstance(table, Shares) and n_mixed:
            np.subtract(new[-4], n_mixed, out=new[-4], where=new[-4] < 0)
            new[-3] += n_shares


class _Pile:
    """A host array that grows at its end."""

    def __init__(self, like: Array) -> None:
        self.array, self.n = np.empty((0, *like.shape[1:]), like.dtype), 0

    def add(self, part: Array, growth: float, tuning: Tuning) -> np.ndarray:
        """Return the part's copy. If room runs out, make `growth` times what is needed."""
        first, self.n = self.n, self.n + len(part)
        if self.n > len(self.array):
            before = self.array[:first]
            self.array = np.empty((int(self.n * growth), *part.shape[1:]), part.dtype)
            self.array[:first] = before
        download(part, self.array[first : self.n], tuning)
        return self.array[first : self.n]

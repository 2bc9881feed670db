"""What keeps tools that were written for scikit-learn's forests from misreading these trees."""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np

from gpuforest.engines.devices import cpu_engine
from gpuforest.model.bags import Bags, drawn_rows

READ_ONLY = (
    "estimators_ holds copies of the trees, so changing it would not change the forest. Add "
    "trees with warm_start=True, or use forest.to_sklearn(), whose estimators_ can be changed."
)
# scikit-learn quotes a random_state that it cannot use, so this is the text of its error.
_NOT_PICKLED = (
    "gpuforest drew this tree's rows, and a pickle does not hold them. Call to_sklearn() again on "
    "the gpuforest model, or take them from its estimators_samples_"
)
_NO_BOOTSTRAP = (
    "These trees did not each draw single rows, with replacement, from one table, as this "
    "calculation assumes. They drew groups, or copies of a row together, or drew without "
    "replacement, by class or from shards. Their true rows are in estimators_samples_ "
    "of the gpuforest model."
)


def _refuse_edit(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(READ_ONLY)


class TreeList(list[Any]):
    """A list that cannot be changed. Its slices, sums, copies and pickles are plain lists."""

    append = extend = insert = pop = remove = clear = sort = reverse = _refuse_edit
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_edit

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)


class DrawnRows(np.random.RandomState):
    """A tree's `random_state`, which answers a draw of rows with those that the tree grew on.

    scikit-learn keeps no samples. It and forestci draw them again, with `randint` or, if there
    are weights, with `choice`. Any seed would give them rows that the tree never saw.

    `randint` stands for an ordinary bootstrap, and forestci's variance holds for no other. So it
    refuses unless the forest `is_bootstrap`.
    """

    def __init__(self, bags: Bags, index: int, is_bootstrap: bool) -> None:
        self._bags = bags._replace(trees=range(index, index + 1))
        self._is_bootstrap = is_bootstrap
        super().__init__(np.random.PCG64(self.__sklearn_clone__()))

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        if size is None:  # the seed that a tree takes when it is fitted anew
            return super().randint(low, high, None, dtype)
        if not self._is_bootstrap:
            raise ValueError(_NO_BOOTSTRAP)
        return self._rows(high)

    def choice(self, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return self._rows(a)

    def __eq__(self, other: object) -> bool:
        """Equal as the seeds of scikit-learn's trees are, whatever the data."""
        return isinstance(other, DrawnRows) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash((self._bags.sampling.seed, self._bags.trees.start))

    def __sklearn_clone__(self) -> int:
        """A clone is unfitted, and so has no rows but a seed."""
        return (self._bags.sampling.seed + self._bags.trees.start) % 2**31

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self._bags, self._bags.trees.start, self._is_bootstrap)

    def __reduce__(self) -> tuple[Any, ...]:
        """A converted forest must unpickle without gpuforest, which alone can draw its rows."""
        return str, (_NOT_PICKLED,)

    def __repr__(self) -> str:
        return f"DrawnRows(tree={self._bags.trees.start})"

    def _rows(self, n_rows: int) -> np.ndarray:
        if n_rows != self._bags.n_rows:
            raise ValueError(
                f"This tree drew its sample from {self._bags.n_rows:,} rows, not {n_rows}. What is "
                "out of bag needs the rows that the forest was fitted on, in their order."
            )
        return drawn_rows(cpu_engine(1), [self._bags])[0]


def keep_the_same_rows(all_bags: Sequence[Bags]) -> bool:
    """Shards do not, nor stages of a warm start on another table."""
    masks: list[Any] = [bags.keep for bags in all_bags]  # None is equal only to None
    sizes = {bags.n_rows for bags in all_bags}
    return len(sizes) == 1 and all(np.array_equal(mask, masks[0]) for mask in masks[1:])


def is_bootstrap(all_bags: Sequence[Bags]) -> bool:
    """Say whether all trees drew single rows, with replacement, among the same rows."""
    samplings = [bags.sampling for bags in all_bags]
    are_plain = all(
        one.n_draws and one.replace and not (one.groups or one.strata) for one in samplings
    )
    return are_plain and keep_the_same_rows(all_bags)

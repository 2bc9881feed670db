"""The shapes of data on which the CPU engine is timed."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bench.cpu import sparse
from bench.data import REGRESSION, Problem, diamonds, fashion_mnist, flights, generate

PEERS = ("scikit-learn", "intelex", "YDF", "fastforest", "ranger")
# Intelex hands missing values, several outputs, entropy, Poisson and sparse input back to
# scikit-learn. YDF has no several outputs, no Poisson, no sparse input and no ExtraTrees.
# fastforest has no depth limit, weights, Poisson or ExtraTrees. ranger has no entropy, and its
# weights only steer draws. Neither has several outputs. fastforest takes no sparse input. ranger
# ends a branch whose drawn columns are constant, so it grows quite other trees on sparse tables.
_ONLY_SKLEARN = PEERS[:1]
_SHALLOW, _EXTRA = {"max_depth": 8}, {"family": "ExtraTrees"}


class CpuWorkload(NamedTuple):
    title: str
    load: Callable[[], Problem]
    n_trees: int  # the same for all, and few enough for the slowest to end in seconds
    settings: dict[str, Any] | None = None  # without a bootstrap, rows get uneven weights
    peers: tuple[str, ...] = PEERS


def _all_but(*unable: str) -> tuple[str, ...]:
    return tuple(peer for peer in PEERS if peer not in unable)


_DEPTH_PEERS, _EXTRA_PEERS = _all_but("fastforest"), _all_but("YDF", "fastforest")


def generated(n_rows: int, n_columns: int, n_classes: int, n_test: int = 50_000) -> Problem:
    return generate(n_rows, n_columns, n_classes, 0.05, n_test)


binary = partial(generated, 50_000, 28, 2)
smaller = partial(generated, 20_000, 28, 2, 20_000)


def _with_tables(problem: Problem, change: Callable[[np.ndarray], object]) -> Problem:
    return problem._replace(X=change(problem.X), X_test=change(problem.X_test))


def _by_column() -> Problem:
    return _with_tables(binary(), np.asfortranarray)


def _missing() -> Problem:
    rng = np.random.default_rng(0)
    return _with_tables(binary(), lambda X: np.where(rng.random(X.shape) < 0.1, np.nan, X))


def _sparse() -> Problem:
    def keep_largest(X: np.ndarray) -> object:
        return scipy.sparse.csr_array(np.where(np.quantile(X[:2000], 0.98, axis=0) < X, X, 0))

    return _with_tables(generated(10_000, 1000, 2, 10_000), keep_largest)


def _outputs(n_rows: int, n_outputs: int, n_test: int = 50_000) -> Problem:
    """All but 16 columns of a generated table join its target."""
    X, y, X_test, y_test, _ = generated(n_rows, 15 + n_outputs, REGRESSION, n_test)
    y, y_test = np.c_[y, X[:, 16:]], np.c_[y_test, X_test[:, 16:]]
    return Problem(X[:, :16].copy(), y, X_test[:, :16].copy(), y_test, True)


def _integers() -> Problem:
    return _with_tables(binary(), lambda X: np.clip(X.round(), -3, 3).astype(np.int64))


def _doubles() -> Problem:
    rng = np.random.default_rng(0)
    return _with_tables(smaller(), lambda X: X + rng.normal(0, 1e-6, X.shape))


def _counts() -> Problem:
    problem, rng = generated(20_000, 16, REGRESSION, 20_000), np.random.default_rng(0)
    y, y_test = (rng.poisson(np.exp(each / 4)) for each in (problem.y, problem.y_test))
    return problem._replace(y=y, y_test=y_test)


def by_deciles(problem: Problem) -> Problem:
    """Cut each class into 100, by the deciles of two columns."""
    X, y, X_test, y_test, _ = problem
    for column in (1, 2):
        deciles = np.quantile(X[:, column], np.arange(1, 10) / 10)
        y = 10 * y + np.searchsorted(deciles, X[:, column])
        y_test = 10 * y_test + np.searchsorted(deciles, X_test[:, column])
    return Problem(X, y, X_test, y_test, False)


WORKLOADS = {
    "flights": CpuWorkload("flights, regression", flights, 6),
    "diamonds": CpuWorkload("diamonds, regression", diamonds, 40),
    "strings": CpuWorkload("diamonds, a frame with strings", partial(diamonds, lambda X: X), 30),
    "fashion": CpuWorkload("Fashion-MNIST, 10 classes", fashion_mnist, 12),
    "tiny": CpuWorkload("2 classes", partial(generated, 500, 20, 2, 500), 100),
    "binary": CpuWorkload("2 classes", binary, 24),
    "shallow": CpuWorkload(
        "2 classes, Fortran order, depth 8", _by_column, 40, _SHALLOW, _DEPTH_PEERS
    ),
    "tall": CpuWorkload("2 classes", partial(generated, 2_000_000, 5, 2, 200_000), 2),
    "narrow": CpuWorkload("2 classes", partial(generated, 50_000, 5, 2), 16),
    "wide": CpuWorkload("2 classes", partial(generated, 5000, 2000, 2, 5000), 24),
    "classes": CpuWorkload("200 classes", partial(generated, 20_000, 28, 200, 20_000), 10),
    "mixed": CpuWorkload(
        "200 classes, depth 8", partial(generated, 50_000, 5, 200), 20, _SHALLOW, _DEPTH_PEERS
    ),
    "grid": CpuWorkload(
        "up to 2,000 classes", lambda: by_deciles(generated(10_000, 28, 20, 2000)), 2
    ),
    "integers": CpuWorkload("2 classes, integers from -3 to 3", _integers, 16),
    "entropy": CpuWorkload(
        "entropy, float64", _doubles, 12, {"criterion": "entropy"}, _all_but("intelex", "ranger")
    ),
    "weights": CpuWorkload(
        "sample weights, no bootstrap", smaller, 12, {"bootstrap": False}, PEERS[:3]
    ),
    "poisson": CpuWorkload(
        "Poisson", _counts, 4, {"criterion": "poisson"}, ("scikit-learn", "ranger")
    ),
    "regression": CpuWorkload("regression", partial(generated, 50_000, 32, REGRESSION), 6),
    "outputs": CpuWorkload(
        "regression, 3 outputs", partial(_outputs, 20_000, 3), 24, peers=_ONLY_SKLEARN
    ),
    "vectors": CpuWorkload(
        "regression, 32 outputs", partial(_outputs, 5000, 32, 5000), 8, peers=_ONLY_SKLEARN
    ),
    "missing": CpuWorkload("2 classes, 10% missing", _missing, 20, peers=_all_but("intelex")),
    "extra": CpuWorkload("ExtraTrees, 2 classes", binary, 60, _EXTRA, _EXTRA_PEERS),
    "extra-regression": CpuWorkload("ExtraTrees, diamonds", diamonds, 16, _EXTRA, _EXTRA_PEERS),
    "sparse": CpuWorkload("2 classes, sparse, 2% stored", _sparse, 20, peers=_ONLY_SKLEARN),
    "text": CpuWorkload("tweets, TF-IDF", sparse.tfidf, 30, peers=_ONLY_SKLEARN),
    "hashed": CpuWorkload("tweets, HashingVectorizer", sparse.hashed, 2, peers=_ONLY_SKLEARN),
    "lecturers": CpuWorkload(
        "InstEval, one-hot, regression", sparse.lecturers, 2, peers=_ONLY_SKLEARN
    ),
    "one-hot": CpuWorkload(
        "2 classes, one-hot", partial(sparse.one_hot, 12_500, 500), 40, peers=_ONLY_SKLEARN
    ),
    "one-hot-large": CpuWorkload(
        "2 classes, one-hot", partial(sparse.one_hot, 125_000, 5000), 2, peers=_ONLY_SKLEARN
    ),
}

"""Problems of mostly zeros, and growing them as sparse tables."""

from unittest.mock import patch

import numpy as np
from scipy import sparse

from gpuforest.engines.sparse import codes
from gpuforest.runtime.progress import silent


def thinned(problem, kept):
    """Zero all but about this share of the cells. The first column keeps all of its own."""
    is_kept = np.random.default_rng(0).random(problem.X.shape) < kept
    is_kept[:, 0] = True
    return problem._replace(X=np.where(is_kept, problem.X, 0.0))


def words(n_rows, n_columns, n_words=4):
    """Return signed counts of words, a few of them common, and 3 classes. Some rows are equal."""
    rng = np.random.default_rng(n_rows)
    X, rows = np.zeros((n_rows, n_columns)), np.arange(n_rows).repeat(n_words)
    columns = (n_columns ** rng.random(len(rows))).astype(int) * 7 % n_columns
    np.add.at(X, (rows, columns), rng.choice([-1, 1, 1, 0.5], len(rows)))
    X[-6:-3], X[-3:] = 0, X[0]
    return X, ((X[:, 7] > 0) + rng.integers(2, size=n_rows)).astype(np.int32)


def rank_stored(problem):
    """Return codes of the stored cells alone, however many they are."""
    with patch.object(codes, "DENSE_SHARE", 2):
        return codes.rank_sparse(sparse.csr_array(problem.X), problem.n_levels)


def grow_sparse(engine, problem, trees=range(2)):
    ranked = problem.prepare(engine, engine.adopt_codes(rank_stored(problem)))
    assert ranked.is_sparse
    targets = problem.targets._replace(values=engine.adopt(problem.targets.values))
    return engine.grow(ranked, targets, problem.rule, problem.sampling, trees, silent)

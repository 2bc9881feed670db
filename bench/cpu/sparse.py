"""Sparse tables as users make them: vectorised text, and one-hot columns."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

from bench.data import Problem, hold_out, r_table


def _encoded(problem: Problem, encoder: Any) -> Problem:
    X = encoder.fit_transform(problem.X)
    return problem._replace(X=X, X_test=encoder.transform(problem.X_test))


def _tweets() -> Problem:
    """Whether a tweet came from an Android phone."""
    table = r_table("dslabs", "trump_tweets")
    y = (table["source"] == "Twitter for Android").to_numpy(np.int32)
    return hold_out(table["text"].fillna(""), y, is_regression=False)


def tfidf() -> Problem:
    return _encoded(_tweets(), TfidfVectorizer(ngram_range=(1, 2), min_df=2))


def hashed() -> Problem:
    return _encoded(_tweets(), HashingVectorizer())


def lecturers() -> Problem:
    """Students' ratings of lectures, from one-hot columns of students, lecturers and the rest."""
    table = r_table("lme4", "InstEval")
    y = table.pop("y").to_numpy(float)
    return _encoded(hold_out(table, y, is_regression=True), OneHotEncoder(handle_unknown="ignore"))


def one_hot(n_rows: int, n_categories: int) -> Problem:
    """Two classes, from the effects of three IDs. A tree peels off one category at a time."""
    rng = np.random.default_rng(0)
    ids, effects = rng.integers(n_categories, size=(n_rows, 3)), rng.normal(size=(n_categories, 3))
    y = np.take_along_axis(effects, ids, axis=0).sum(axis=1) + rng.normal(0, 0.5, n_rows) > 0
    problem = hold_out(ids, y.astype(np.int32), is_regression=False)
    return _encoded(problem, OneHotEncoder(handle_unknown="ignore"))

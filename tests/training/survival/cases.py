"""Censored samples, and plain ways to find their curves and their concordance."""

import numpy as np
import pandas as pd
from scipy import stats


def outcomes(event, time) -> np.ndarray:
    y = np.empty(len(time), [("died", bool), ("days", float)])
    y["died"], y["days"] = event, time
    return y


def cohort(n_rows: int, seed: int = 0, follow_up: float = 40) -> tuple[np.ndarray, np.ndarray]:
    """The first two columns raise the hazard. Times are whole, so many tie, and some are 0."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    time = rng.exponential(12 * np.exp(-X[:, 0] - X[:, 1] / 2))
    end = rng.uniform(0, follow_up, n_rows)
    return X, outcomes(time <= end, np.minimum(time, end).round())


def raw_cohort(n_rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The same as tables, with missing values, and a strong column of many categories."""
    X, y = cohort(n_rows)
    ward = [f"ward {k * 7 % 23}" for k in X[:, 0].argsort().argsort() * 23 // n_rows]
    size = np.where(np.arange(n_rows) % 5, X[:, 1], np.nan)
    table = pd.DataFrame({"ward": ward, "size": size, "sex": np.where(X[:, 2] > 0, "f", "m")})
    return table, pd.DataFrame(y)


def kaplan_meier(y: np.ndarray, times: np.ndarray) -> np.ndarray:
    sample = stats.CensoredData.right_censored(y["days"], ~y["died"])
    return stats.ecdf(sample).sf.evaluate(times)


def nelson_aalen(y: np.ndarray, times: np.ndarray) -> np.ndarray:
    deaths = y["days"][y["died"]]
    at_risk = (y["days"] >= deaths[:, None]).sum(axis=1)
    return ((deaths <= times[:, None]) / at_risk).sum(axis=1)


def concordance_by_pairs(y: np.ndarray, risks: np.ndarray, weights=None) -> float:
    died, days = y["died"], y["days"]
    is_first = died[:, None] & ((days[:, None] < days) | ((days[:, None] == days) & ~died))
    pairs = is_first * (1 if weights is None else np.outer(weights, weights))
    gaps = risks[:, None] - risks
    return (pairs * np.where(np.abs(gaps) <= 1e-8, 0.5, gaps > 0)).sum() / pairs.sum()

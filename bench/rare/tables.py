"""Real tables with a rare class."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.data import Table
from bench.harness import Run

MOST_ROWS = 30_000
_MOST_RARE = 0.1  # of an anomaly set


class Anomalies(NamedTuple):
    """The rarest class of a table, thinned to a tenth of the rows if it has more."""

    package: str
    target: str
    dropped: tuple[str, ...] = ()

    @property
    def table(self) -> Table:
        return Table(self.package, self.target, False, dropped=self.dropped)

    def load(self, run: Run, name: str) -> tuple[Any, np.ndarray]:
        X, y = self.table.load(name, run.rows(MOST_ROWS))
        is_rare = y == np.bincount(y).argmin()
        kept = ~is_rare | (is_rare.cumsum() <= (~is_rare).sum() * _MOST_RARE / (1 - _MOST_RARE))
        return X[kept], is_rare[kept]


TABLES = {
    "breast_cancer": Anomalies("sklearn", "target"),
    "wine": Anomalies("sklearn", "target"),
    "biopsy": Anomalies("MASS", "class", ("ID",)),
    "fgl": Anomalies("MASS", "type"),
    "Pima.te": Anomalies("MASS", "type"),
    "spam7": Anomalies("DAAG", "yesno"),
    "Default": Anomalies("ISLR", "default"),
    "diamonds": Anomalies("ggplot2", "cut"),
    "hpc_data": Anomalies("modeldata", "class"),
    "mlc_churn": Anomalies("modeldata", "churn"),
    "credit_data": Anomalies("modeldata", "Status"),
    "HMDA": Anomalies("AER", "deny"),
    "nassCDS": Anomalies("DAAG", "dead", ("injSeverity", "caseid")),
    "births14": Anomalies("openintro", "lowbirthweight", ("weight",)),
}


def one_hot(X: Any) -> np.ndarray:
    return pd.get_dummies(X).to_numpy(np.float32)

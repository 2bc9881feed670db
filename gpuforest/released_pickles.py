"""Lets pickles of release 0.1 find their classes, which have moved.

Those pickles hold the model as its classes, by position. So each class below must go on taking the
arguments that it took then; tests/storage/test_pickles.py opens such pickles. Later ones hold the
model file format, and name only the public estimators.
"""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

# Each old module's classes, and where they are now.
_MOVED = {
    "estimators.model": {name: f"model.fitted:{name}" for name in ("Facts", "Model", "Stage")},
    "forest": {"Forest": "model.forest:Forest", "Shares": "model.forest:Shares"},
    "oob": {"Bags": "model.bags:Bags"},
    "params": {"Criterion": "released_pickles:_objective", "Sampling": "engines.problem:Sampling"},
    "quantiles": {"Quantiles": "model.quantiles:Quantiles"},
    "selection": {"OOBFeatureSelector": "estimators.selection:OOBFeatureSelector"},
    "voting": {"Voting": "model.voting:Voting"},
}


def register() -> None:
    """Unpickling imports this package first, and then looks for the old module in sys.modules."""
    for old, classes in _MOVED.items():
        name = f"gpuforest.{old}"
        vars(sys.modules.setdefault(name, ModuleType(name)))["__getattr__"] = partial(
            _find, classes
        )
    # This module is still there.
    register_post_import_hook(
        lambda found: setattr(found, "QuantileModel", resolve_name("gpuforest.model.fitted:Model")),
        "gpuforest.estimators.quantile_forest",
    )


def _find(classes: dict[str, str], name: str) -> Any:
    if name not in classes:
        raise AttributeError(name)
    return resolve_name(f"gpuforest.{classes[name]}")


def _objective(number: int) -> Any:
    """Stand in for the enumeration `Criterion`, whose members were pickled by number."""
    from gpuforest.engines.objectives import ENTROPY, GINI, POISSON, VARIANCE

    return (GINI, ENTROPY, VARIANCE, POISSON)[number]

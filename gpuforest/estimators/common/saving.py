"""An estimator's attributes as a model file, and as a pickle that holds one."""

from typing import Any

import numpy as np

from gpuforest.model.fitted import Model
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.sklearn_private import parameter_names
from gpuforest.storage.container import FilePath, pack_document, write_document
from gpuforest.storage.model_file import ESTIMATORS, RESULTS, Saved, describe_model, read_model


def save_estimator(estimator: Any, path: FilePath) -> None:
    state, kind = vars(estimator), _own_class(estimator)  # read once, as another thread may refit
    if kind is not type(estimator):
        warn_caller(f"A {type(estimator).__name__} is saved as a {kind.__name__}.")
    parameters = {name: state[name] for name in parameter_names(kind) if name in state}
    if callable(parameters.get("oob_score")):
        warn_caller(
            "A model file holds no code, so oob_score is saved as True. oob_score_ is kept."
        )
        parameters["oob_score"] = True
    results = {name: state[name] for name in RESULTS if name in state}
    write_document(path, describe_model(Saved(kind.__name__, parameters, results, state["_model"])))


def pack_model(estimator: Any, model: Model) -> tuple[Any, ...]:
    """Return the model for a pickle: in the file format, which later releases open."""
    facts = model.facts
    # Classes and parameters may be any Python objects, which a pickle can hold and a file cannot.
    plain = facts._replace(
        classes=[np.arange(len(classes)) for classes in facts.classes],
        stages=tuple(stage._replace(tree_params={}) for stage in facts.stages),
    )
    saved = Saved(_own_class(estimator).__name__, {}, {}, model.with_facts(plain))
    all_parameters = [stage.tree_params for stage in facts.stages]
    return pack_document(describe_model(saved)), facts.classes, all_parameters


def unpack_model(content: bytes, classes: list[np.ndarray], all_parameters: list[Any]) -> Model:
    model = read_model(content).model
    pairs = zip(model.facts.stages, all_parameters, strict=True)
    stages = tuple(stage._replace(tree_params=parameters) for stage, parameters in pairs)
    return model.with_facts(model.facts._replace(classes=classes, stages=stages))


def _own_class(estimator: Any) -> Any:
    """Return the class of this package that a user's subclass extends."""
    ours = (kind for kind in type(estimator).__mro__ if kind.__module__.startswith("gpuforest."))
    return next(kind for kind in ours if kind.__name__ in ESTIMATORS)

"""From a fitted estimator to a model file, and to a pickle that holds one."""

import warnings
from typing import Any, Self

import numpy as np

from gpuforest.estimators.fitting import Fitting
from gpuforest.model.fitted import HOST, Facts, Model, QuantileModel, Stage
from gpuforest.runtime.sklearn_private import parameter_names
from gpuforest.storage.container import FilePath, pack_document, write_document
from gpuforest.storage.model_file import ESTIMATORS, RESULTS, Saved, describe_model, read_model


class Saving(Fitting):
    def save(self, path: FilePath) -> None:
        """Write the fitted forest to a file that `gpuforest.load` opens, with a GPU or without.

        The file holds no pickle. If the save fails, an earlier file at `path` stays whole.
        """
        self._fitted_model()
        state, kind = vars(self), self._own_class()  # read once, since another thread may refit
        if kind is not type(self):
            warnings.warn(f"A {type(self).__name__} is saved as a {kind.__name__}.", stacklevel=2)
        parameters = {name: state[name] for name in parameter_names(kind) if name in state}
        if callable(parameters.get("oob_score")):
            warnings.warn(
                "A model file holds no code, so oob_score is saved as True. oob_score_ is kept.",
                stacklevel=2,
            )
            parameters["oob_score"] = True
        results = {name: state[name] for name in RESULTS if name in state}
        saved = as_saved(state["_model"], kind.__name__)
        write_document(path, describe_model(saved._replace(parameters=parameters, results=results)))

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes, with the model in the file format that later releases open."""
        state = dict(super().__getstate__())
        if "_model" in state:
            saved = as_saved(state["_model"], self._own_class().__name__)
            # These may be any Python objects, which pickle can hold and a model file cannot.
            objects = saved.classes, [parameters for _, parameters, _ in saved.stages]
            plain = saved._replace(
                classes=[np.arange(len(classes)) for classes in saved.classes],
                stages=[(bags, {}, max_features) for bags, _, max_features in saved.stages],
            )
            state["_model"] = pack_document(describe_model(plain)), *objects
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_model"), tuple):  # release 0.1 pickled the Model itself
            content, classes, all_parameters = state["_model"]
            saved = read_model(content)
            pairs = zip(saved.stages, all_parameters, strict=True)
            stages = [(bags, parameters, n) for (bags, _, n), parameters in pairs]
            state = state | {"_model": as_model(saved._replace(classes=classes, stages=stages))}
        super().__setstate__(state)

    def __copy__(self) -> Self:
        """Share the model, which never changes, in place of writing and reading it."""
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self))
        return copy

    def _own_class(self) -> Any:
        """Return the class of this package that a user's subclass extends."""
        ours = (kind for kind in type(self).__mro__ if kind.__module__.startswith("gpuforest."))
        return next(kind for kind in ours if kind.__name__ in ESTIMATORS)


def as_saved(model: Model, estimator: str) -> Saved:
    """Return the model on the host, with no parameters and no results."""
    facts = model.facts
    return Saved(
        estimator=estimator,
        parameters={},
        results={},
        schema=facts.schema,
        objective=facts.objective,
        n_outputs=facts.n_outputs,
        classes=facts.classes,
        voting=facts.voting,
        stages=facts.stages,
        forest=model.host_forest(),
        quantiles=model.host_quantiles() if isinstance(model, QuantileModel) else None,
    )


def as_model(saved: Saved) -> Model:
    facts = Facts(
        schema=saved.schema,
        objective=saved.objective,
        n_outputs=saved.n_outputs,
        classes=saved.classes,
        voting=saved.voting,
        stages=tuple(Stage(*stage) for stage in saved.stages),
    )
    if saved.quantiles is None:
        return Model(saved.forest, HOST, facts)
    return QuantileModel(saved.forest, HOST, facts, saved.quantiles)

"""What every estimator shares: one immutable model, which goes into model files and pickles."""

from importlib import metadata
from numbers import Real
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpuforest.estimators import HOMES, import_estimator, is_public
from gpuforest.inputs.names import heading
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.sklearn_private import parameter_names
from gpuforest.storage.container import FilePath, pack_document, write_document
from gpuforest.storage.fields import Fields, reading
from gpuforest.storage.values import describe_named, read_named


class Storable(BaseEstimator):
    """An estimator whose fit is all in `_model`, and in the `_results` that it reported.

    A subclass defines `_describe`, `_read` and `_attributes`, and its `fit` ends in `_adopt`.
    """

    _model: Any
    _results: ClassVar[tuple[str, ...]] = ("device_",)  # each a value for `describe_value`

    @classmethod
    def _describe(cls, model: Any) -> dict[str, Any]:
        """Return the model as members of a document, on the host."""
        raise NotImplementedError

    @classmethod
    def _read(cls, fields: Fields) -> Any:
        """Return a model that is safe to run, whatever the members hold, or raise."""
        raise NotImplementedError

    @classmethod
    def _attributes(cls, model: Any) -> dict[str, Any]:
        """Return the public attributes that follow from the model alone."""
        raise NotImplementedError

    def save(self, path: FilePath) -> None:
        """Write the fitted model to a file that `gpuforest.load` opens, with or without a GPU.

        The file holds no pickle, and every later release opens it. If the save fails, an earlier
        file at `path` stays whole.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> forest.save("forest.gpf")
        """
        self._fitted_model()
        write_document(path, {"written_by": f"gpuforest {_release()}", **describe_estimator(self)})

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" in state:  # in the file format, which later releases open
            state["_model"] = pack_document(self._describe(state["_model"]))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if type(state.get("_model")) is tuple:  # release 0.1 pickled the Model itself
            with reading(*state["_model"]) as fields:
                state = state | {"_model": self._read(fields)}
        super().__setstate__(state)

    def __copy__(self) -> Self:
        """Share the model, which never changes, in place of writing and reading it."""
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self))
        return copy

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def _fitted_model(self) -> Any:
        if not self.__sklearn_is_fitted__():  # check_is_fitted is too slow for one-row predictions
            check_is_fitted(self)
        return self._model

    def _adopt(self, model: Any, results: dict[str, Any]) -> None:
        # One assignment, which Ctrl-C cannot split. It also drops what only an earlier fit had.
        unfitted = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = unfitted | {"_model": model} | self._attributes(model) | results


def describe_estimator(estimator: Storable) -> dict[str, Any]:
    """Return its class and parameters, and its fit if it has one."""
    state = vars(estimator)  # read once, as another thread may refit
    kind: Any = next(filter(is_public, type(estimator).__mro__))
    if kind is not type(estimator):
        warn_caller(f"A {type(estimator).__name__} is saved as a {kind.__name__}.")
    parameters = _plain_parameters({n: state[n] for n in parameter_names(kind) if n in state})
    document: dict[str, Any] = {"estimator": kind.__name__}
    if isinstance(parameters.get("estimator"), Storable):
        document["inner"] = describe_estimator(parameters.pop("estimator"))
    document["parameters"] = describe_named(parameters)
    if "_model" not in state:
        return document
    results = {name: state[name] for name in kind._results if name in state}
    if "estimator_" in results:
        document["refitted"] = describe_estimator(results.pop("estimator_"))
    return document | {"results": describe_named(results)} | kind._describe(state["_model"])


def read_estimator(fields: Fields, *, needs_fit: bool = True) -> Any:
    """Return what `describe_estimator` described."""
    kind = import_estimator(fields.choice("estimator", HOMES))
    inner = [read_estimator(fields.part("inner"), needs_fit=False)] if fields.has("inner") else []
    estimator, parameters = kind(*inner), read_named(fields, "parameters")
    known = vars(estimator)  # get_params() alone takes longer than reading a small file
    unknown = sorted(parameters.keys() - known.keys())
    known |= {name: parameters[name] for name in known if name in parameters}
    if needs_fit or fields.has("results"):
        found = read_named(fields, "results")
        if fields.has("refitted"):
            found["estimator_"] = read_estimator(fields.part("refitted"))
        results = {name: found[name] for name in kind._results if name in found}
        estimator._adopt(kind._read(fields), results)
    if unknown:
        warn_caller(f"This release has no parameters {unknown}, and ignores them.")
    return estimator


def _plain_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    if callable(parameters.get("oob_score")):
        warn_caller(
            "A model file holds no code, so oob_score is saved as True. oob_score_ is kept."
        )
        parameters["oob_score"] = True
    if isinstance(signs := parameters.get("monotonic_cst"), dict):
        parameters["monotonic_cst"] = {_plain_name(name): sign for name, sign in signs.items()}
    return parameters


def _plain_name(name: Any) -> Any:
    """A column may be named by a date, say, and its heading finds it as well."""
    if isinstance(name, tuple):
        return tuple(map(_plain_name, name))
    return name if isinstance(name, str | Real) else heading(name)


def _release() -> str:
    try:
        return metadata.version("gpuforest")
    except metadata.PackageNotFoundError:
        return "(not installed)"

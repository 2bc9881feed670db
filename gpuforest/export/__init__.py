"""A forest in other libraries' forms."""

import importlib
from types import ModuleType


class ExportError(ValueError, AttributeError):
    """Another library cannot hold this model. The message names the cause and the way out.

    It is a ValueError. Like NotFittedError, it is also an AttributeError, so that
    `hasattr(forest, "estimators_")` is False for trees that cannot be converted.

    Examples
    --------
    >>> import gpuforest
    >>> forest = gpuforest.RandomForestRegressor(10).fit([["red"], ["blue"]], [1, 2])
    >>> try:
    ...     forest.to_sklearn()
    ... except gpuforest.ExportError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    Column 0 does not hold plain floats but ...
    """


def import_target(name: str) -> ModuleType:
    """Return an optional library, or say how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        message = f"to_{name}() needs the package {name}: pip install 'gpuforest[export]'"
        raise ImportError(message) from error

"""The model file. docs/format.md defines its format, which no class's layout may leak into."""


class ModelFileError(ValueError):
    """The file is not a whole, valid model that this release can read.

    It is a ValueError. Its message says whether the file is truncated, damaged, newer than this
    release, or not a model at all.

    Examples
    --------
    >>> from pathlib import Path
    >>> import gpuforest
    >>> Path("empty.gpf").touch()
    >>> try:
    ...     gpuforest.load("empty.gpf")
    ... except gpuforest.ModelFileError as error:
    ...     print(error)
    empty.gpf is empty, so it is not a gpuforest model.
    """


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ModelFileError(f"is damaged: {fault}.")

"""Checks on the outputs' paths, made before any work is done."""

import os
import tempfile
from pathlib import Path

from gpuforest.cli.messages import Mistake


def check_outputs(outputs: dict[str, Path], inputs: list[Path]) -> None:
    """Refuse an output that is an input or another output, or that cannot be written."""
    taken = list(inputs)
    for option, path in outputs.items():
        real = _real(path)
        if clash := next((other for other in taken if _is_same(real, _real(other))), None):
            raise Mistake(f"{option} {path} would overwrite {clash}. Choose another name.")
        if real.exists() and not (real.is_file() and os.access(real, os.W_OK)):
            raise Mistake(f"{option} {path} is read-only, or not a regular file.")
        try:
            tempfile.TemporaryFile(dir=real.parent).close()
        except OSError as error:
            raise Mistake(f"{option}: cannot write in {real.parent}: {error.strerror}.") from None
        taken.append(path)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_same(a: Path, b: Path) -> bool:
    """`samefile` also sees hard links, and letter case on a disk that ignores it."""
    return a.samefile(b) if a.exists() and b.exists() else a == b

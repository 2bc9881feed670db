"""`gpuforest info`: versions, and the devices that a fit can use."""

import platform
from contextlib import suppress
from importlib import metadata

import gpuforest
from gpuforest.cli.messages import counted
from gpuforest.engines import devices

_LIBRARIES = ("numpy", "numba", "scikit-learn", "polars", "pyarrow")
_CUPY_BUILDS = ("cupy", "cupy-cuda12x", "cupy-cuda13x")


def versions() -> dict[str, str]:
    found = {"gpuforest": gpuforest.__version__, "Python": platform.python_version()}
    for name in _LIBRARIES + _CUPY_BUILDS:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def hardware() -> dict[str, str]:
    found = {"System": platform.platform(), "CPU": counted(devices.count_threads(None), "thread")}
    try:
        cuda = devices.gpu_engine(None).xp.cuda.runtime
    except RuntimeError as error:
        return found | {"GPU": f"none usable. {' '.join(str(error).split())}"}
    names = [cuda.getDeviceProperties(i)["name"].decode() for i in range(cuda.getDeviceCount())]
    return found | {"GPU": ", ".join(f"{name} (cuda:{i})" for i, name in enumerate(names))}

"""The `gpuforest` command, and `python -m gpuforest`."""

import gc
import io
import sys

from gpuforest.cli.start import import_sklearn
from gpuforest.storage.atomic import announce_stops


def main() -> None:
    announce_stops()
    gc.disable()  # the search for cycles would walk every object of every library, again and again
    try:
        import_sklearn()
        from gpuforest.cli.commands import run
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("gpuforest"):  # a broken install, not a missing extra
            raise
        sys.exit(
            f"Error: The command line needs {error.name}. Install it with: "
            'pip install "gpuforest[cli]"'
        )
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a table's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()  # or it would do so several more times on the way out
    sys.exit(status)


if __name__ == "__main__":
    main()

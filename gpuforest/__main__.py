"""The `gpuforest` command, and `python -m gpuforest`."""

import gc
import io
import sys

from gpuforest.storage.atomic import announce_stops


def main() -> None:
    announce_stops()
    # Python's search for cycles walks every object of every library, again and again.
    gc.set_threshold(100_000)
    try:
        from gpuforest.cli.commands import run
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("gpuforest"):  # a broken install, not a missing extra
            raise
        sys.exit(
            f"Error: The command line needs {error.name}. Install it with: "
            'pip install "gpuforest[cli]"'
        )
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a table's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()  # or it would do so several more times on the way out
    sys.exit(status)


if __name__ == "__main__":
    main()

"""The command line, Dask and the rest of the Python API on the CPU, beside the usual way.

Both sides of a row get the same data, trees and cores, one right after the other. A first run
may time some compiling, which later ones find on disk.
"""

import argparse
import warnings

from bench import machine
from bench.interfaces import cluster, command_line, methods
from bench.interfaces.shapes import SHAPES
from bench.tables import as_line, markdown

# Dask comes last, as starting a cluster sets OMP_NUM_THREADS=1 in this process.
PARTS = {
    "cli": ("The command line", command_line.rows),
    "fit": ("Options of fit", methods.fit_rows),
    "methods": ("Methods and attributes", methods.method_rows),
    "dask": ("Dask", cluster.rows),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.interfaces", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--only", default="", help="time only the rows whose task has this text")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the rows to use")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of forests with few trees, and large graphs
    print(as_line(machine.describe("scikit-learn", "pandas", "polars", "distributed")))
    shapes = {name: SHAPES[name].scaled(options.scale) for name in options.shapes}
    for name, (title, make_rows) in PARTS.items():
        if name in options.parts:
            header, *rows = make_rows(shapes, options.only)
            print(f"\n### {title}\n\n{markdown(header, rows)}", flush=True)


if __name__ == "__main__":
    main()

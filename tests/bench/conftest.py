import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def bench():
    """Run `python -m bench`, and return what it printed. Tiny sizes may miss a target."""

    def run(arguments: str, *more: object, fails: bool = False) -> str:
        command = [sys.executable, "-m", "bench", *arguments.split(), *map(str, more)]
        root = Path(__file__).parents[2]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        expected = 1 if fails else 3 if "MISSED" in done.stdout else 0
        assert done.returncode == expected, done.stdout + done.stderr
        return done.stdout

    return run


def rows(printed: str, first_cell: str) -> list[list[str]]:
    """Return the cells of the table rows that start with this one."""
    lines = (line for line in printed.splitlines() if line.startswith(f"| {first_cell} |"))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]

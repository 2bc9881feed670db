"""Runs pytest, and fails unless every statement in kernels/ ran under the emulator.

    python -m emulator.coverage [pytest arguments]

gcov knows nothing of code that no variant compiles, so the statements are read from the source.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from emulator import build

KERNELS = Path(__file__).parents[1] / "kernels"
DEFAULT_ARGUMENTS = ["-q", "-m", "emulated"]

TYPE_BODY = re.compile(r"(template <.*> )?(struct|enum|union|namespace)\b")
# Declarations without a value, and the ends of lambdas, have no instructions of their own.
NO_CODE = re.compile(
    r"(constexpr|using|static_assert|extern|__shared__)\b.*|[)}\s]*;"
    r"|(?!return\b)(const )?[\w<>]+\*? \w+(\[\w+\])*(, \w+(\[\w+\])*)*;"
)


def statements(source: str) -> Iterator[range]:
    """Yield the line numbers of each statement in a function."""
    in_function: list[bool] = []  # per open brace
    text, first, ran_code = "", 0, False
    for number, line in enumerate(source.splitlines(), 1):
        line = re.sub(r"^\s*#.*|//.*", "", line).strip()
        if not line:
            continue
        first, text = first if text else number, f"{text} {line}".strip()
        ran_code |= any(in_function)
        for brace in re.findall("[{}]", line):
            if brace == "}":
                in_function.pop()
            else:
                in_function.append(not TYPE_BODY.match(text) and ")" in text)
                ran_code |= in_function[-1]
        if line[-1] in ";{}":
            if ran_code and ";" in text and not NO_CODE.fullmatch(text):
                yield range(first, number + 1)
            text, ran_code = "", False


def executed_lines(counts: Path) -> dict[str, set[int]]:
    """Return the lines that ran in any variant, by file name."""
    executed = defaultdict(set)
    for data in counts.rglob("*.gcda"):
        notes = Path("/", data.relative_to(counts)).with_suffix(".gcno")
        data.with_suffix(".gcno").symlink_to(notes)
        report = json.loads(build.run("gcov", "--json-format", "--stdout", data))
        for file in report["files"]:
            lines = (line["line_number"] for line in file["lines"] if line["count"])
            executed[Path(file["file"]).name].update(lines)
    return executed


def missed_statements(executed: dict[str, set[int]]) -> Iterator[str]:
    for path in sorted(KERNELS.rglob("*.cu*")):
        source = path.read_text()
        for lines in statements(source):
            if executed[path.name].isdisjoint(lines):
                yield f"{path.name}:{lines[0]}: {source.splitlines()[lines[0] - 1].strip()}"


def main(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as counts:
        environment = {**os.environ, "GPUFOREST_EMULATOR_COVERAGE": "1", "GCOV_PREFIX": counts}
        tests = subprocess.run([sys.executable, "-m", "pytest", *arguments], env=environment)
        missed = list(missed_statements(executed_lines(Path(counts))))
    print(*missed, f"{len(missed)} kernel statements never ran.", sep="\n")
    return tests.returncode or int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or DEFAULT_ARGUMENTS))

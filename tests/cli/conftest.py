"""Each test runs in its own folder, and calls the command line in this process."""

import shlex
from typing import NamedTuple

import pytest

from gpuforest.cli.commands import run


class Printed(NamedTuple):
    out: str
    err: str


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed."""

    def succeed(command: str) -> Printed:
        status = run(shlex.split(command))
        printed = Printed(*capsys.readouterr())
        assert status == 0, printed.err
        return printed

    return succeed


@pytest.fixture
def refused(capsys, tmp_path):
    """Run a command that must fail in one line and change no file. Return that line."""

    def contents() -> dict:
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def fail(command: str) -> str:
        before = contents()
        assert run(shlex.split(command)) != 0
        out, err = capsys.readouterr()
        lines = filter(None, err.splitlines())  # Click ends the line that shows ^C
        (line,) = [line for line in lines if not line.startswith("Note: ")]
        assert line.startswith("Error: ")
        assert not out
        assert contents() == before
        return line

    return fail

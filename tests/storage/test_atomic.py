"""A write that is cut short leaves the earlier file, and no other."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuforest.storage import atomic

pytestmark = pytest.mark.posix

# The module is run by its path, as importing the package would take seconds.
SCRIPT = """
import os, runpy, signal, sys, time
{before}
with runpy.run_path(sys.argv[1])["replacing"]("out") as file:
    file.write(b"later")
    file.flush()
    os.kill(os.getpid(), signal.{name})
    time.sleep(0.05)
"""
NAMED_DRAFT = "vars(os).pop('O_TMPFILE', None)"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").write_bytes(b"earlier")
    yield tmp_path / "out"
    assert os.listdir(tmp_path) == ["out"]


def signalled(out, name, before=""):
    script = SCRIPT.format(name=name, before=before)
    command = [sys.executable, "-c", script, atomic.__file__]
    done = subprocess.run(command, cwd=out.parent, capture_output=True)
    assert not done.stderr
    return done.returncode


def write(path):
    with atomic.replacing(path) as file:
        file.write(b"later")


@pytest.mark.parametrize("before", ["", NAMED_DRAFT])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_still_ends_the_process_and_leaves_no_draft(out, name, before):
    default = f"signal.signal(signal.{name}, signal.SIG_DFL)\n"  # the tests may run under nohup
    assert signalled(out, name, default + before) == -getattr(signal, name)
    assert out.read_bytes() == b"earlier"


def test_a_draft_with_no_name_does_not_outlive_sigkill(out):
    if not (probe := atomic._open_nameless(out.parent)):
        pytest.skip("needs O_TMPFILE")
    probe.close()
    assert signalled(out, "SIGKILL") == -signal.SIGKILL
    assert out.read_bytes() == b"earlier"


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "lambda *_: None"])
def test_a_program_s_own_handling_of_a_signal_is_kept(out, handler):
    assert signalled(out, "SIGHUP", f"signal.signal(signal.SIGHUP, {handler})") == 0
    assert out.read_bytes() == b"later"


def test_handlers_are_put_back_and_any_thread_may_write(out):
    before = signal.getsignal(signal.SIGTERM)
    write(out)
    assert signal.getsignal(signal.SIGTERM) == before
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write, out).result()


@pytest.mark.parametrize("lacking", ["O_TMPFILE", "link"])
def test_a_system_that_lacks_nameless_files_or_links_still_writes(out, monkeypatch, lacking):
    def refuse(*arguments, **options):
        raise PermissionError

    if lacking == "link":
        monkeypatch.setattr(os, "link", refuse)
    else:
        monkeypatch.delattr(os, lacking, raising=False)
    out.chmod(0o640)
    write(out)
    assert (out.read_bytes(), out.stat().st_mode & 0o777) == (b"later", 0o640)

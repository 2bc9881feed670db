"""Replacing a file all at once, and leaving nothing behind if that fails."""

import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is whole, and otherwise vanishes."""
    target = Path(os.path.realpath(path))  # a link stays a link
    if target.is_dir():
        raise IsADirectoryError(f"{os.fspath(path)} is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise OSError(f"{os.fspath(path)} is not a regular file, so it cannot be replaced.")
    draft = target.with_name(f".gpuforest-{uuid.uuid4().hex}.tmp")
    with _unwinding_when_stopped():
        try:
            nameless = _open_nameless(target.parent)
            with nameless or open(draft, "xb") as file:
                if target.exists():
                    os.chmod(file.fileno() if nameless else draft, target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
                if nameless:
                    _give_name(file, draft, target)
            os.replace(draft, target)
        except OSError as error:
            if error.strerror and error.filename in (None, str(draft)):
                error.filename = os.fspath(path)
            raise
        finally:
            if os.path.exists(draft):
                draft.unlink()


def _open_nameless(folder: Path) -> BinaryIO | None:
    """On Linux a file can start with no name, so that not even SIGKILL leaves it behind."""
    with suppress(AttributeError, OSError):
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    return None


def _give_name(file: BinaryIO, draft: Path, target: Path) -> None:
    try:
        # Python follows the link only if it is given a descriptor, which an absolute path ignores.
        os.link(f"/proc/self/fd/{file.fileno()}", draft, src_dir_fd=file.fileno())
    except OSError:  # there is no /proc, or the disk has no hard links
        with open(draft, "xb") as copy:
            if target.exists():
                shutil.copymode(target, draft)
            file.seek(0)
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())


def announce_stops() -> None:
    """Have SIGTERM and SIGHUP write one line to standard error before they end the process."""
    for one in _STOP_SIGNALS:
        if signal.getsignal(one) == signal.SIG_DFL:  # nohup ignores SIGHUP
            signal.signal(one, _announce_and_stop)


def _announce_and_stop(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    with suppress(OSError):  # the terminal may be gone, and sys.stderr may be busy
        os.write(2, f"Error: Stopped by {signal.Signals(number).name}.\n".encode())
    signal.raise_signal(number)


@contextmanager
def _unwinding_when_stopped() -> Iterator[None]:
    """Let `finally` blocks run before SIGTERM or SIGHUP ends the process.

    A signal that the program handles or ignores is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {one: signal.getsignal(one) for one in _STOP_SIGNALS if is_main}
    taken = [one for one in handlers if handlers[one] in (signal.SIG_DFL, _announce_and_stop)]
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        if not received:  # a second signal must not cut the cleaning short
            received.append(number)
            raise SystemExit(128 + number)

    try:
        for one in taken:
            signal.signal(one, unwind)
        yield
    finally:
        for one in taken:
            signal.signal(one, handlers[one])
        if received:
            signal.raise_signal(received[0])

"""Ctrl-C, SIGTERM and the death of the nox that started us all stop a run in the same way."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from provision import host
from provision.child import is_alive

_WATCH_S = 1.0


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """The first signal raises `KeyboardInterrupt`. Later ones must not cut the clean-up short."""

    def interrupt(*_: object) -> None:
        for number in host.STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = {number: signal.getsignal(number) for number in host.STOP_SIGNALS}
    for number, handler in before.items():
        if handler != signal.SIG_IGN or number == signal.SIGINT:  # `nohup` means what it says.
            signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def follow(nox_pid: int) -> None:
    """Stop when nox dies. Killed, it tells nobody."""
    try:
        watched = [psutil.Process(nox_pid)]
        # On Windows nox is a chain of launchers, and the user can kill any link of it.
        while (parent := watched[-1].parent()) and _is_nox(parent):
            watched.append(parent)
    except psutil.NoSuchProcess:
        raise KeyboardInterrupt from None

    def watch() -> None:
        while all(map(is_alive, watched)):
            time.sleep(_WATCH_S)
        host.interrupt_main_thread()

    threading.Thread(target=watch, daemon=True).start()


def _is_nox(process: psutil.Process) -> bool:
    try:
        return any(Path(word).stem == "nox" for word in process.cmdline()[:3])
    except psutil.Error:
        return False

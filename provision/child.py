"""A child process whose whole tree ends with the `with` block, or with us."""

import contextlib
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from provision import host

_REAP_S = 5.0


@contextlib.contextmanager
def child(
    command: Sequence[str], *, cwd: Path, env: Mapping[str, str], log: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command` with its output appended to `log`, and kill all that it started on exit."""
    host.prepare_for_children()
    enclosure = host.Enclosure()
    process = None
    try:
        with log.open("ab") as output:
            process = enclosure.spawn(command, cwd, env, output)
        yield process
    finally:
        # Descendants may have left the enclosure, and all must be gone before their files are.
        descendants = _descendants(process)
        enclosure.close()
        for descendant in descendants:
            with contextlib.suppress(psutil.Error):
                descendant.kill()  # psutil refuses a pid that has been reused.
        if process is not None:
            process.kill()
            process.communicate()
        deadline = time.monotonic() + _REAP_S
        while any(map(is_alive, descendants)) and time.monotonic() < deadline:
            time.sleep(0.005)


def is_alive(process: psutil.Process) -> bool:
    """False once it has exited, even if nobody has reaped it or its pid has been reused."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _descendants(process: "subprocess.Popen[bytes] | None") -> list[psutil.Process]:
    if process is None or process.poll() is not None:
        return []  # Once it is reaped, its pid is no longer ours.
    try:
        return psutil.Process(process.pid).children(recursive=True)
    except psutil.Error:
        return []

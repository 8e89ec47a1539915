"""When a real engine's resource sampler stalls its server.

For each pipe, the server scans all the host's processes every 250 ms, on the event loop that every
request passes through. Once those scans fill the interval, the loop does little else.
"""

import math
import shutil
import time

import psutil

INTERVAL_MS = 250
_SCANS = 3


def stalls_from(scan_ms: float) -> int:
    """The fewest pipes whose scans fill the interval on this host."""
    scans = 2 if shutil.which("nvidia-smi") else 1  # With an NVIDIA card the engine scans twice.
    return math.ceil(INTERVAL_MS / max(scans * scan_ms, 0.01))


def time_a_scan() -> tuple[int, float]:
    """The host's processes, and the milliseconds of the very call that the engine makes.

    It is the best of a few, so that a busy CPU counts for little.
    """
    seconds = []
    for _ in range(_SCANS):
        started = time.perf_counter()
        psutil.Process().children(recursive=True)
        seconds.append(time.perf_counter() - started)
    return len(psutil.pids()), round(1000 * min(seconds), 2)

"""The node's work in M plain processes, with no engine, SDK or harness."""

import contextlib
import io
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier
from urllib.parse import quote

from harness.drive.workload import new_work


def wall_s(folder: Path, m: int, docs: int) -> float:
    """As a warm pool's: from when all are warm until the last has finished."""
    folder.mkdir()
    context = multiprocessing.get_context("spawn")
    with context.Manager() as shared, ProcessPoolExecutor(m, context) as pool:
        warm = shared.Barrier(m)
        lanes = [pool.submit(_lane, folder, len(range(n, docs, m)), warm) for n in range(m)]
        starts, ends = zip(*(lane.result() for lane in lanes), strict=True)
    return float(max(ends) - min(starts))


def _lane(folder: Path, docs: int, warm: Barrier) -> tuple[float, float]:
    work = new_work({"folder": quote(bytes(folder))})
    with contextlib.redirect_stderr(io.StringIO()):
        work.process("warm-up")
        warm.wait(60)
        started = time.time()
        if not all(work.process(f"doc{number}") for number in range(docs)):
            raise RuntimeError(f"a document failed in {folder}")
        return started, time.time()

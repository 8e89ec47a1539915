"""The program of LangChain's sides: M threads, or M processes that each run the chain.

It imports almost nothing of rrmatrix, because its start and its memory are what is measured. Each
line on its input starts the next stage, and it appends its markers and reports to a file, which
nothing that the work prints can garble.
"""

import contextlib
import functools
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import langchain_core
from langchain_core.runnables import RunnableLambda

if TYPE_CHECKING:
    from multiprocessing.synchronize import Barrier

Pool = Callable[[list[str]], Iterator[str]]
"""Processes documents, and yields each one's marker as it ends."""
_REQUEST = Path("request.json").absolute()
_worker: dict[str, Any] = {}


def _new_chain(config: dict[str, Any]) -> RunnableLambda[str, str]:
    from harness import imports

    work = imports.from_path(Path(__file__).with_name("cost_node") / "work.py")
    return RunnableLambda(work.Work(config).process)


@contextlib.contextmanager
def _threads(config: dict[str, Any], m: int) -> Iterator[Pool]:
    batch = functools.partial(_new_chain(config).batch_as_completed, config={"max_concurrency": m})
    yield lambda names: (marker for _, marker in batch(names))


@contextlib.contextmanager
def _processes(config: dict[str, Any], m: int) -> Iterator[Pool]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, as_completed

    spawn = multiprocessing.get_context("spawn")  # The one way that every OS has.
    with ProcessPoolExecutor(m, spawn, _start_worker, (config, spawn.Barrier(m))) as pool:

        def process(names: list[str]) -> Iterator[str]:
            futures = [pool.submit(_in_worker, name) for name in names]
            return (future.result() for future in as_completed(futures))

        yield process


def _start_worker(config: dict[str, Any], all_started: "Barrier") -> None:
    _worker.update(chain=_new_chain(config), all_started=all_started)


def _in_worker(name: str) -> str:
    marker: str = _worker["chain"].invoke(name)
    if name.startswith("warmup"):
        _worker["all_started"].wait()  # So that each worker takes one warm-up document.
    return marker


def _main() -> None:
    request = json.loads(_REQUEST.read_bytes())
    new_pool = _processes if request["processes"] else _threads
    with _REQUEST.with_name("results.txt").open("ab", buffering=0) as results:

        def report(**fields: object) -> None:
            results.write(f"{request['prefix']}{json.dumps(fields)}\n".encode())

        report(lc_version=langchain_core.__version__)
        with new_pool(request["config"], request["m"]) as pool:
            for names in request["stages"]:
                started = time.perf_counter()
                for marker in pool(names):
                    results.write(marker.encode())
                report(seconds=time.perf_counter() - started)
                if not sys.stdin.readline():
                    return


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[3]))  # The `harness` that started us.
    _main()

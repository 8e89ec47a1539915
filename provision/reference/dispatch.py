"""Which thread runs the calls of a `send()`: the variable that this engine exists to control."""

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Worker = Callable[..., Awaitable[Any]]
"""Runs `worker(call, *arguments)` on a thread."""


def workers(dispatch: str, threads: int) -> Iterator[Worker]:
    """A worker for each document in turn."""
    if dispatch == "pool":
        return itertools.repeat(_any_idle_thread)
    count = 1 if dispatch == "pinned" else max(2, threads)
    return itertools.cycle(_one_thread() for _ in range(count))


def _any_idle_thread(call: Callable[..., Any], *arguments: object) -> Awaitable[Any]:
    # Looked up at each call, as in the real engine, so that a node can replace it.
    return asyncio.to_thread(call, *arguments)


def _one_thread() -> Worker:
    return functools.partial(asyncio.get_running_loop().run_in_executor, ThreadPoolExecutor(1))

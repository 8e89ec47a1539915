"""Which thread runs the calls of a `send()`: the variable that this engine exists to control."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Call = Callable[[], Any]
Worker = Callable[[Sequence[Call]], list[Any]]
"""Runs calls one after another, each on a thread of its choice, and waits for their results."""


def workers(dispatch: str, threads: int) -> Iterator[Worker]:
    """A worker for each document in turn."""
    if dispatch == "direct":  # On the thread that each request has anyway.
        return itertools.repeat(lambda calls: [call() for call in calls])
    if dispatch == "pool":
        return itertools.repeat(_any_idle_thread())
    count = 1 if dispatch == "pinned" else max(2, threads)
    return itertools.cycle([_one_thread() for _ in range(count)])


def _one_thread() -> Worker:
    submit = ThreadPoolExecutor(1).submit
    return lambda calls: submit(lambda: [call() for call in calls]).result()


def _any_idle_thread() -> Worker:
    import asyncio  # Only here: it takes longer to import than all the rest of a pipe.

    loop = asyncio.new_event_loop()
    wake, waking = loop.call_soon_threadsafe, threading.RLock()

    def wake_in_turn(*arguments: Any, **options: Any) -> asyncio.Handle:
        with waking:  # Under Wine, two threads at once can leave the loop asleep.
            return wake(*arguments, **options)

    async def in_turn(calls: Sequence[Call]) -> list[Any]:
        # The real engine's race: a call that comes before the last thread has marked itself idle
        # gets a new one. As there, `to_thread` is looked up each time, so a node can replace it.
        return [await asyncio.to_thread(call) for call in calls]

    loop.call_soon_threadsafe = wake_in_turn  # type: ignore[assignment, method-assign]
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return lambda calls: asyncio.run_coroutine_threadsafe(in_turn(calls), loop).result()

"""Force how a real engine's pipe hands documents to threads.

The engine looks `asyncio.to_thread` up at each call, so replacing it changes this pipe process
alone. That leans on the engine's internals, so the harness confirms it from the thread ids.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

# A document takes four calls, so with three workers each starts one worker further on.
_WORKERS = {"pinned": 1, "rotating": 3}


def force(dispatch: str | None) -> None:
    if dispatch is None:
        return
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    workers = itertools.cycle([ThreadPoolExecutor(1) for _ in range(_WORKERS[dispatch])])

    async def to_thread(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        bound = functools.partial(call, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(next(workers), bound)

    asyncio.to_thread = to_thread

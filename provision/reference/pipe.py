"""A pipe's process. It and all that it imports need only the standard library.

Its first line of input is the launch, and the rest are requests. It tells its task `ready`,
`reply`, `counted` and `exit` on what was stdout; all that the node prints goes to stderr.
"""

import asyncio
import io
import json
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from . import dispatch, lifeline, sources
from .node import Node, describe
from .protocol import Json, encode

Hear = Callable[[], Awaitable[Json]]
Tell = Callable[[Json], None]


def main() -> NoReturn:
    loop = new_loop()
    inbox: asyncio.Queue[Json] = asyncio.Queue()
    lifeline.hold(lambda line: loop.call_soon_threadsafe(inbox.put_nowait, json.loads(line)))
    loop.run_until_complete(run(inbox.get, _take_stdout()))
    os._exit(0)  # A thread that the node left running must not keep the pipe alive.


async def run(hear: Hear, tell: Tell) -> None:
    def count(size: int, error: Json | None) -> None:
        tell({"kind": "counted", "size": size, "error": error})

    launch = await hear()
    try:
        node = Node(launch["node"])
        tell({"kind": "ready"})
        if launch["provider"] == "webhook":
            workers = dispatch.workers(launch["dispatch"], launch["threads"])
            await _serve(sources.Webhook(node, launch["threads"], workers, count), hear, tell)
        else:
            sources.scan(node, launch["include"], launch["threads"], count)
        node.end()
    except (Exception, SystemExit) as error:
        tell({"kind": "exit", "error": describe(error)})
    else:
        tell({"kind": "exit", "error": None})


async def _serve(webhook: sources.Webhook, hear: Hear, tell: Tell) -> None:
    async def answer(request: Json) -> None:
        reply = {"kind": "reply", "id": request["id"]}
        try:
            tell({**reply, "body": await webhook.answer(request)})
        except Exception:
            traceback.print_exc()
            tell({**reply, "body": None})

    async with asyncio.TaskGroup() as answers:
        while True:
            answers.create_task(answer(await hear()))


def new_loop() -> asyncio.AbstractEventLoop:
    """A loop that threads wake one at a time. Under Wine, two at once can leave it asleep."""
    loop = asyncio.new_event_loop()
    wake, waking = loop.call_soon_threadsafe, threading.RLock()

    def wake_in_turn(*arguments: Any, **options: Any) -> asyncio.Handle:
        with waking:
            return wake(*arguments, **options)

    loop.call_soon_threadsafe = wake_in_turn  # type: ignore[assignment, method-assign]
    return loop


def _take_stdout() -> Tell:
    """Keep stdout for our own messages, where nothing that the node prints can garble them."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    writing = threading.Lock()

    def tell(message: Json) -> None:
        with writing:
            channel.write(encode(message))
            channel.flush()

    return tell

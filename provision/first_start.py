"""A real engine installs Python packages at its first start, and again at its first task.

Both happen here, once for each bundle, so that neither falls inside a rep.
"""

import asyncio
import hashlib
import re
import time

from rich.console import Console

from provision import advice, cache, pipelines, scratch
from provision.client import connected
from provision.engine import Bundle, Server
from provision.errors import StartFailed, Unavailable
from provision.server import running

_PIN = re.compile(r"^[\w.-]+==[\w.!+-]+", re.MULTILINE)


def prime(bundle: Bundle, console: Console, deadline_s: float) -> tuple[str, ...]:
    """Start the bundle and run a throw-away task, unless done before. Returns what it resolved."""
    name = "primed-" + hashlib.sha256(bytes(bundle.folder)).hexdigest()[:12]
    record = cache.root() / name
    with cache.locked(name, console.print):
        if not record.exists() or record.read_text(encoding="utf-8") != _state(bundle):
            console.print("First start: the engine is installing Python packages (minutes).")
            started = time.monotonic()
            with console.status("Installing"):
                _start_once(bundle, deadline_s)
            record.write_text(_state(bundle), encoding="utf-8")
            console.print(f"First start done in {time.monotonic() - started:.0f} s.")
    return _resolved(bundle)


def _state(bundle: Bundle) -> str:
    """Changes when the bundle is replaced or reset, which makes the engine install again."""
    return "\n".join([bundle.build.sha256 or "", *_resolved(bundle)])


def _resolved(bundle: Bundle) -> tuple[str, ...]:
    """Only the pins: the file's other lines name this machine's folders and package index."""
    constraints = bundle.folder / "cache" / "constraints.txt"
    if not constraints.exists():
        return ()
    return tuple(_PIN.findall(constraints.read_text(encoding="utf-8", errors="replace")))


def _start_once(bundle: Bundle, deadline_s: float) -> None:
    with scratch.folder() as folder:
        log = folder / "engine.log"
        log.touch()
        try:
            with running(bundle, log=log, pipes=1, deadline_s=deadline_s) as server:
                asyncio.run(_throw_away_task(server, deadline_s))
        except (StartFailed, Unavailable) as failure:
            error = Unavailable(f"its first start failed: {failure}")
            error.output = log.read_text(encoding="utf-8", errors="replace")
            raise error from failure


async def _throw_away_task(server: Server, deadline_s: float) -> None:
    try:
        async with connected(server.uri, server.key) as client, asyncio.timeout(deadline_s):
            await client.use(pipeline=pipelines.webhook())
    except Exception as error:  # The SDK raises even AttributeError on a dropped socket.
        raise advice.explain("its first task did not start", repr(error)) from error

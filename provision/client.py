"""The real SDK, aimed at loopback and nowhere else."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rocketride import RocketRideClient

OnEvent = Callable[[dict[str, Any]], Awaitable[None]]

_CONNECT_S = 30
_DETACH_S = 1


def without_proxy() -> dict[str, str]:
    """Variables that keep loopback traffic from a proxy, and leave other traffic as it was."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    value = exempt if exempt == "*" else ",".join(filter(None, [exempt, "127.0.0.1,localhost,::1"]))
    return {"NO_PROXY": value, "no_proxy": value}


@contextlib.asynccontextmanager
async def connected(
    uri: str, key: str, on_event: OnEvent | None = None
) -> AsyncIterator["RocketRideClient"]:
    from rocketride import RocketRideClient

    # Without `env`, the SDK reads ./.env and uploads every ROCKETRIDE_* value that it finds.
    client = RocketRideClient(uri=uri, auth=key, env={}, on_event=on_event)
    try:
        with _proxy_bypassed():
            async with asyncio.timeout(_CONNECT_S):
                await client.connect()
        yield client
    finally:
        await _disconnect(client)


async def _disconnect(client: "RocketRideClient") -> None:
    """`disconnect` waits without limit, and after a hung send it leaks a slot in the engine."""
    websocket = getattr(getattr(client, "_transport", None), "_websocket", None)
    try:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(client.detach(), _DETACH_S)
    finally:
        # The SDK would leave it open for an engine that does not answer the goodbye.
        if websocket:
            websocket.transport.abort()


@contextlib.contextmanager
def _proxy_bypassed() -> Iterator[None]:
    """Only for a moment: on Windows and macOS, NO_PROXY hides the system's proxy from downloads."""
    bypass = dict.fromkeys(without_proxy(), "*")  # All of 127.0.0.0/8 is loopback.
    before = {name: os.environ.get(name) for name in bypass}
    os.environ.update(bypass)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

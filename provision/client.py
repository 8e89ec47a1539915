"""The real SDK, aimed at loopback and nowhere else."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rocketride import RocketRideClient

OnEvent = Callable[[dict[str, Any]], Awaitable[None]]

_CONNECT_S = 30
_DETACH_S = 1
_URL_HOST = re.compile(r"https?://(?:[^/\s]*@)?([\w.-]+)")


def proxy_variables() -> dict[str, str]:
    """Variables that keep an engine's loopback traffic from a proxy, and leave the rest as it was.

    Once any `*_proxy` variable is set, Python ignores the proxy in Windows' or macOS's settings.
    So that proxy is passed on as variables too, along with its exceptions for package indexes.
    """
    import urllib.request

    exempt = [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1,localhost,::1"]
    variables = {}
    if not urllib.request.getproxies_environment():
        system = urllib.request.getproxies()
        variables = {f"{name}_proxy": system[name] for name in ("http", "https") if name in system}
    if variables:
        exempt += [name for name in _index_hosts() if urllib.request.proxy_bypass(name)]
    variables["no_proxy"] = "*" if exempt[0] == "*" else ",".join(filter(None, exempt))
    return variables | {name.upper(): value for name, value in variables.items()}


def _index_hosts() -> list[str]:
    settings = (value for name, value in os.environ.items() if name.startswith(("PIP_", "UV_")))
    return sorted({name for value in settings for name in _URL_HOST.findall(value)})


@contextlib.asynccontextmanager
async def connected(
    uri: str, key: str, on_event: OnEvent | None = None
) -> AsyncIterator[RocketRideClient]:
    from rocketride import RocketRideClient

    asyncio.get_running_loop().set_exception_handler(log_unless_reset)
    # Without `env`, the SDK reads ./.env and uploads every ROCKETRIDE_* value that it finds.
    client = RocketRideClient(uri=uri, auth=key, env={}, on_event=on_event)
    try:
        with _proxy_bypassed():
            async with asyncio.timeout(_CONNECT_S):
                await client.connect()
        yield client
    finally:
        await _disconnect(client)


def log_unless_reset(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Windows' event loop prints a traceback when it closes a socket that the peer has reset."""
    closing = "_call_connection_lost" in context["message"]
    if not (closing and isinstance(context.get("exception"), ConnectionError)):
        loop.default_exception_handler(context)


async def _disconnect(client: RocketRideClient) -> None:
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
    bypass = {"no_proxy": "*", "NO_PROXY": "*"}  # All of 127.0.0.0/8 is loopback.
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

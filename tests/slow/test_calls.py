"""What a failed call of the real SDK is taken for."""

import asyncio

import pytest
from rich.console import Console

from harness.drive.calls import Refused, call
from harness.errors import Fault, FaultKind
from provision import ready
from provision.client import connected
from provision.engine import EngineSpec
from provision.server import running


async def faults(server):
    async def mistaken():
        return client.no_such_method()

    async def failure(request):
        with pytest.raises(Fault) as raised:
            await call("asking", request, 30, client)
        return type(raised.value), raised.value.kind

    async with connected(server.uri, server.key) as client:
        found = [await failure(mistaken()), await failure(client.send("tk_none", "text"))]
        server.process.kill()
        while client.is_connected():
            await asyncio.sleep(0.01)
        return [*found, await failure(client.ping()), await failure(client.validate({}))]


def test_an_error_is_a_lost_connection_only_if_the_connection_is_lost(home):
    bundle = ready.obtain(EngineSpec("it", reference="pinned"), Console())
    with running(bundle, log=home / "engine.log", pipes=1, deadline_s=60) as server:
        assert asyncio.run(faults(server)) == [
            (Fault, FaultKind.OTHER),
            (Refused, FaultKind.OTHER),
            (Fault, FaultKind.ENGINE_GONE),
            (Fault, FaultKind.ENGINE_GONE),
        ]

"""The stages of provisioning in order, for every kind of engine alike."""

import asyncio
import dataclasses
from pathlib import Path

from rich.console import Console

from harness.model.provenance import Build
from provision import first_start, nodes
from provision.client import connected
from provision.engine import Dispatch, Engine, EngineSpec, Server
from provision.errors import Unavailable
from provision.obtain import obtain
from provision.server import ask_version

_REFERENCE_STAMPS: dict[str | None, Dispatch] = {
    "dispatch=pinned": "pinned",
    "dispatch=pool": "pool",
    "dispatch=rotating": "rotating",
}


def get_ready(spec: EngineSpec, node: Path, console: Console, first_start_s: float) -> Engine:
    bundle = obtain(spec, console)
    provider = nodes.install(node, bundle.folder)
    build = bundle.build
    if not spec.reference:
        packages = first_start.prime(bundle, console, first_start_s)
        build = dataclasses.replace(build, packages=packages)
    return Engine(build, spec.reference or spec.dispatch, provider, bundle)


def attach(server: Server, node: Path) -> Engine:
    """Use an engine that someone else started. We install nothing in it and never stop it."""
    said = ask_version(server.uri)
    if said is None:
        raise Unavailable(f"no engine answers at {server.uri}. Start one, or unset ROCKETRIDE_URI.")
    build = Build("attached", said["version"], said["hash"], said["stamp"])
    provider = asyncio.run(_find_node(server, [nodes.hashed_name(node), node.name]))
    return Engine(build, _REFERENCE_STAMPS.get(build.stamp), provider, server)


async def _find_node(server: Server, providers: list[str]) -> str:
    try:
        async with connected(server.uri, server.key) as client, asyncio.timeout(30):
            for provider in providers:
                try:
                    await client.get_service(provider)
                except RuntimeError:
                    continue
                return provider
    except Exception as error:  # The SDK raises even AttributeError on a dropped socket.
        raise Unavailable(
            f"can't log in at {server.uri}: {error}. Set ROCKETRIDE_APIKEY to that engine's key."
        ) from error
    raise Unavailable(
        f"the engine at {server.uri} lacks our node. Start it with `rrmatrix serve ENGINE`."
    )

"""Find out what this process is running on and with."""

import dataclasses
import functools
import importlib.metadata
import os
import platform
import subprocess

from harness import __version__, shipped, text
from harness.benches.declaration import Bench
from harness.drive import workload
from harness.model.provenance import Host, Provenance, Setup
from harness.model.trial import Cell
from harness.plan.pins import Pins, unmet
from harness.plan.selection import Selection
from provision import host, nodes
from provision.engine import Engine, EngineSpec


def planned_setup(bench: Bench, spec: EngineSpec | None) -> Setup:
    """What is known before any venv is built or any engine obtained."""
    setup = Setup(node_hash=workload.node_hash(), wine=host.under_wine())
    if bench.node:
        setup = Setup(own_node=nodes.hashed_name(bench.node), wine=setup.wine)
    if spec is None or spec.uri:
        return setup
    dispatch = spec.reference or spec.dispatch or "shipped"
    return dataclasses.replace(
        setup, release=spec.release, reference=bool(spec.reference), dispatch=dispatch
    )


def actual_setup(
    bench: Bench, spec: EngineSpec | None = None, engine: Engine | None = None
) -> Setup:
    versions = installed_versions()
    setup = planned_setup(bench, spec).updated(
        Setup(
            sdk=versions["rocketride"],
            langchain=versions["langchain-core"],
            python=versions["python"],
        )
    )
    if engine is None:
        return setup
    build, dispatch = engine.build, engine.dispatch or "shipped"
    return setup.updated(
        Setup(build=build.identity, reference=build.is_reference, dispatch=dispatch)
    )


@functools.cache
def installed_versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("rocketride", "langchain-core")}
    return {"python": platform.python_version(), **packages}


def unpinned(pins: Pins) -> list[str]:
    """A sentence for each installed version that is not the pinned one."""
    return [
        f"{name} is {installed_versions()[name]} here, but the matrix pins {pin}. "
        + ("Run it through nox" if name == "python" else f"Run `pip install {name}=={pin}`")
        + " to match."
        for name, pin in unmet(pins, installed_versions()).items()
    ]


def why_not_here(selection: Selection, cell: Cell) -> str | None:
    """Why this environment can't run the cell. Other pins than these are only worth a warning."""
    installed = installed_versions()
    lacking = unmet(selection.pins(cell), installed)
    if cell.venv and lacking:
        needs = text.listed(f"{name} {pin}" for name, pin in lacking.items())
        has = text.listed(f"{name} {installed[name]}" for name in lacking)
        return f"the venv {cell.venv} needs {needs}, and this environment has {has}"
    if cell.engine and selection.engines[cell.engine].sdk and "rocketride" in lacking:
        return (
            f"the engine {cell.engine} needs rocketride {lacking['rocketride']}, and this "
            f"environment has rocketride {installed['rocketride']}"
        )
    return None


def provenance_now() -> Provenance:
    return Provenance(
        this_host(), host.load_average(), harness=__version__, harness_commit=_commit()
    )


@functools.cache
def this_host() -> Host:
    image = " ".join(filter(None, map(os.environ.get, ("ImageOS", "ImageVersion"))))
    memory_gib = round(host.memory_bytes() / 2**30, 1)
    return Host(
        host.os_name(),
        platform.machine(),
        host.cpu_name(),
        os.cpu_count(),
        memory_gib,
        image or None,
    )


@functools.cache
def _commit() -> str | None:
    """Of our own checkout. An installed wheel may lie inside somebody else's."""
    if not (shipped.ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return subprocess.run(
            command, cwd=shipped.ROOT, capture_output=True, encoding="ascii", timeout=10, check=True
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None

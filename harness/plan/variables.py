"""The earlier harness's environment variables, and what each changes."""

import dataclasses
import ipaddress
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, TypeAdapter, ValidationError

from harness.errors import BadInput
from harness.model.section import Many, PoolSize
from harness.model.trial import Cell
from harness.plan.schema import Reps, Version
from provision.engine import EngineSpec

NAMES = (
    "ENGINE_DIR",
    "RR_ENGINE_VERSION",
    "ROCKETRIDE_PORT",
    "ROCKETRIDE_URI",
    "ROCKETRIDE_APIKEY",
    "ROCKETRIDE_BENCH_PARAMS",
    "BENCH_DB_DIR",
    "BENCH_MS",
    "BENCH_M",
    "REPS",
    "RRMATRIX_CACHE",
)
_DEFAULT_PORT = 5565


@dataclass(frozen=True)
class Variables:
    in_force: Mapping[str, str] = field(default_factory=dict)
    """As they are printed and recorded."""
    attached: EngineSpec | None = None
    local: EngineSpec | None = None
    release: str | None = None
    port: int | None = None
    key: str | None = field(default=None, repr=False)
    scratch: Path | None = None
    ms: tuple[int, ...] = ()
    isolation_pipes: int | None = None
    reps: int | None = None

    @classmethod
    def read(cls) -> Self:
        given = {name: text for name in NAMES if (text := os.environ.get(name, "").strip())}

        def value(name: str, kind: Any, what: str) -> Any:
            if name not in given:
                return None
            try:
                parts = re.split(r"[,\s]+", given[name])
                return TypeAdapter(kind).validate_python(parts if parts[1:] else parts[0])
            except ValidationError as error:
                raise BadInput(f"{name} is {given[name]!r}. Set it to {what}.") from error

        def folder(name: str) -> Path | None:
            # cmd.exe's `set NAME="value"` keeps the quotes.
            return Path(given[name].strip('"')).expanduser().absolute() if name in given else None

        if uri := given.get("ROCKETRIDE_URI"):
            uri = given["ROCKETRIDE_URI"] = _loopback(uri)
        return cls(
            {name: "(set)" if name.endswith("KEY") else text for name, text in given.items()},
            EngineSpec("attached", uri=uri) if uri else None,
            EngineSpec("local", dir=folder("ENGINE_DIR")) if "ENGINE_DIR" in given else None,
            value("RR_ENGINE_VERSION", Version, "a version, such as 3.2.1"),
            value("ROCKETRIDE_PORT", Annotated[int, Field(ge=1, le=65535)], "a port number"),
            given.get("ROCKETRIDE_APIKEY"),
            folder("BENCH_DB_DIR"),
            value("BENCH_MS", Many[PoolSize], "pool sizes up to 256, such as 8,16") or (),
            value("BENCH_M", PoolSize, "a pool size up to 256, such as 32"),
            value("REPS", Reps, "a number of reps from 1 to 1000"),
        )

    def announcements(self) -> list[str]:
        return [f"In force: {name}={value}" for name, value in self.in_force.items()]

    def engine_for(self, spec: EngineSpec) -> EngineSpec:
        """What takes the place of `spec` on the engine axis."""
        return self.attached or self.local or self.released(spec)

    def released(self, spec: EngineSpec) -> EngineSpec:
        if spec.release and self.release and self.release != spec.release:
            # The name changes too, or one version's results would carry another's name.
            name = spec.name.replace(spec.release, self.release)
            name = name if name != spec.name else f"{name}-v{self.release}"
            return dataclasses.replace(spec, name=name, release=self.release, sha256={})
        return spec

    def points_for(self, points: Iterable[Cell], engines: Mapping[str, EngineSpec]) -> list[Cell]:
        moved = (
            dataclasses.replace(point, engine=self.engine_for(engines[str(point.engine)]).name, m=m)
            for point in points
            for m in self.ms or [point.m]
        )
        return list(dict.fromkeys(moved))


def _loopback(uri: str) -> str:
    try:
        address = urlsplit(uri if "://" in uri else f"ws://{uri}")
        name = "127.0.0.1" if address.hostname == "localhost" else address.hostname
        ip = ipaddress.ip_address(name or "")
        if ip.is_loopback and address.scheme in {"ws", "http"}:
            return f"ws://{f'[{ip}]' if ip.version == 6 else ip}:{address.port or _DEFAULT_PORT}"
    except ValueError:
        pass
    raise BadInput(
        "ROCKETRIDE_URI does not name a loopback address, and rrmatrix talks only to engines on "
        "this machine. Unset it, or set it to one such as ws://127.0.0.1:5565."
    )

"""The part of the real engine's `ai.common` that most nodes import: `config` and `schema`."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from . import rocketlib
from .rocketlib import IJson, NotOffered


class Config:
    @staticmethod
    def getNodeConfig(provider: str, given: Any) -> dict[str, Any]:  # noqa: N802
        """A profile's fields, overridden by those under its name, or with no profile, by all."""
        definition, given = rocketlib.getServiceDefinition(provider), IJson.toDict(given)
        if "preconfig" not in (definition or {}):
            raise LookupError(f"The service {provider} has no preconfig section")
        preconfig, named = definition["preconfig"], given.get("profile")
        profile = preconfig.get("default") if named is None else named
        if profile not in preconfig["profiles"]:
            raise LookupError(f"The service {provider} has no profile {profile}")
        own = given if named is None else given.get(profile) or {}
        return _merged(preconfig["profiles"][profile], own)

    @staticmethod
    def getProviderConfig(section: Any) -> tuple[str, Any]:  # noqa: N802
        provider = section["provider"]
        return provider, section[provider if provider in section else "config"]

    @staticmethod
    def getMultiProviderConfig(name: str, sections: Any) -> tuple[str, Any]:  # noqa: N802
        return Config.getProviderConfig(sections[name])


def offer() -> None:
    modules: dict[str, dict[str, Any]] = {
        "ai": {"__path__": []},
        "ai.common": {"__path__": []},
        "ai.common.config": {"Config": Config},
        "ai.common.schema": {"__getattr__": _from_the_sdk},
    }
    for name, members in modules.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members)
        if "." in name:
            parent, _, last = name.rpartition(".")
            setattr(sys.modules[parent], last, module)


def _merged(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    merged = dict(defaults)
    for key, value in own.items():
        if isinstance(defaults.get(key), dict):
            merged[key] = _merged(defaults[key], value)
        elif value is not None:
            merged[key] = value
    return merged


def _from_the_sdk(name: str) -> Any:
    """As in a real engine. The SDK's client is left out, since it is slow to import."""
    if name.startswith("_"):
        raise NotOffered(name)
    if "rocketride.schema" not in sys.modules:
        packages = sys.argv[2]
        sdk = sys.modules["rocketride"] = ModuleType("rocketride")
        sdk.__path__ = [str(Path(packages, "rocketride"))]
        sys.path.append(packages)
        try:
            importlib.import_module("rocketride.schema")
        finally:
            sys.path.remove(packages)
    if not hasattr(sys.modules["rocketride.schema"], name):
        raise NotOffered(f"The reference engine lacks ai.common.schema.{name}")
    return getattr(sys.modules["rocketride.schema"], name)

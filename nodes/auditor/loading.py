"""Import the node under audit so that it can't tell that it was never installed."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import unquote_to_bytes

import rocketlib


def install_requirements(home: Path) -> None:
    """The engine installs them within its own pins, so no package that it uses can change."""
    if (home / "requirements.txt").is_file():
        importlib.import_module("depends").depends(str(home / "requirements.txt"))


def load(plan: dict[str, Any], code: Path) -> ModuleType:
    package = plan["package"]
    sys.dont_write_bytecode = True  # Not among the author's other nodes.
    os.chdir(code)  # A file with a relative name must not land in the bundle.
    _answer_for(plan["provider"], plan["definition"])

    # The bundle may have a node of this name, which may even be running in this pipe.
    for name in [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]:
        del sys.modules[name]
    *parents, _ = package.split(".")
    search = sys.path
    for depth in range(1, len(parents) + 1):
        parent = _package(".".join(parents[:depth]))
        parent.__path__ = search = [str(code.joinpath(*parents[:depth])), *parent.__path__]
    if parents:  # The node may import those that lie beside it.
        search.append(os.fsdecode(unquote_to_bytes(plan["beside"])))
    else:
        search.insert(0, str(code))
    importlib.invalidate_caches()
    return importlib.import_module(plan["module"])


def _package(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = []
        return package


def _answer_for(provider: str, definition: dict[str, Any]) -> None:
    """Nodes read their profiles with `getServiceDefinition`, mostly through `ai.common.config`."""
    of_engine = rocketlib.getServiceDefinition

    def get(name: str) -> Any:
        return rocketlib.IJson.toDict(definition) if name == provider else of_engine(name)

    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("getServiceDefinition") is of_engine:
            vars(module)["getServiceDefinition"] = get

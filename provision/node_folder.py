"""A node's folder, as its author keeps it: its files, and the services that it defines."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from harness import limits
from provision.reference.services import DEFINITION_FILES, parse

_NOT_THE_NODES = {".git", ".hg", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox"}
_NOT_THE_NODES |= {"__pycache__", "node_modules"}


class BadNode(Exception):
    """A folder can't be used as a node. The message names the cause and the fix."""


@dataclass(frozen=True)
class Service:
    file: str
    definition: Mapping[str, Any]
    package: str
    """The name under which the node's folder is imported, such as `local_nodes.x`."""

    @property
    def provider(self) -> str:
        return provider_of(self.definition)

    @property
    def module(self) -> str:
        """Where its `IInstance` is: `package`, or a module inside it."""
        return str(self.definition.get("path") or self.package)


def services(node: Path) -> list[Service]:
    """The folder's Python services. It is refused if a definition would stop an engine."""
    if not node.is_dir():
        raise BadNode("it is not a folder. Give a node's own folder.")
    found = []
    for path in sorted(node.glob(DEFINITION_FILES)):
        definition = read_definition(path)
        if "protocol" in definition:  # Without one, the file only defines fields.
            found.append(Service(path.name, definition, _package(node, definition)))
    if not found:
        raise BadNode(
            "it has no services.json or services.<name>.json with a `protocol`. "
            "Give a node's own folder."
        )
    return found


def read_definition(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > limits.JSON_BYTES:
            raise ValueError(f"it has more than {limits.JSON_BYTES:,} bytes")
        definition = parse(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise BadNode(f"{path.name} can't be read ({error}). Fix that file.") from error
    if not isinstance(definition, dict):
        raise BadNode(f"{path.name} must hold one JSON object. Fix that file.")
    if "protocol" in definition and (mistake := _mistake(definition)):
        raise BadNode(f"{path.name}: {mistake}")
    return definition


def provider_of(definition: Mapping[str, Any]) -> str:
    return str(definition.get("protocol", "")).partition(":")[0]


def is_definition(name: str) -> bool:
    return fnmatchcase(name.rpartition("/")[2], DEFINITION_FILES)


def files(node: Path) -> dict[str, bytes]:
    """Contents by relative path, without caches, version control or a virtual environment."""
    found: dict[str, bytes] = {}
    size = 0
    try:
        for count, (parent, folders, names) in enumerate(os.walk(node, followlinks=True)):
            folders[:] = [name for name in folders if _belongs(Path(parent, name))]
            for path in filter(Path.is_file, (Path(parent, name) for name in names)):
                size += path.stat().st_size
                if size > limits.NODE_BYTES or count + len(found) >= limits.NODE_FILES:
                    raise BadNode(
                        f"it has more than {limits.NODE_FILES:,} files or {limits.NODE_BYTES:,} "
                        "bytes. Move what is not the node's out of its folder."
                    )
                found[path.relative_to(node).as_posix()] = path.read_bytes()
    except OSError as error:
        raise BadNode(f"{error.filename} can't be read: {error.strerror}.") from error
    return dict(sorted(found.items()))


def write(contents: Mapping[str, bytes], folder: Path) -> None:
    for relative, content in contents.items():
        path = folder / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _belongs(folder: Path) -> bool:
    # These files mark a virtual environment, and a run folder of ours.
    foreign = any((folder / name).exists() for name in ("pyvenv.cfg", "run.json"))
    loops = folder.parent.resolve().is_relative_to(folder.resolve())
    return not (folder.name in _NOT_THE_NODES or foreign or loops)


def _mistake(definition: Mapping[str, Any]) -> str | None:
    if not (isinstance(definition["protocol"], str) and provider_of(definition)):
        return 'its `protocol` must be a name such as "my_node://".'
    if "config" in definition:
        return "it has a top-level `config` key, which stops the engine. Remove that."
    path = definition.get("path", "nodes")
    if not (isinstance(path, str) and re.fullmatch(r"[\w-]+(\.[\w-]+)*", path)):
        return 'its `path` must be a module\'s name, such as "nodes.my_node".'
    lanes = definition.get("lanes") or {}
    if not (isinstance(lanes, dict) and all(map(_is_names, lanes.values()))):
        return 'its `lanes` must map each input to its outputs, such as {"text": ["text"]}.'
    return None


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _package(node: Path, definition: Mapping[str, Any]) -> str:
    """The start of `path` that stands for the folder, which may have been copied or renamed."""
    parts = str(definition.get("path") or f"nodes.{provider_of(definition)}").split(".")
    if node.name in parts[1:]:
        return ".".join(parts[: parts.index(node.name, 1) + 1])
    for length in range(2, len(parts)):
        inside = node.joinpath(*parts[length:])
        if inside.is_dir() or inside.with_suffix(".py").is_file():
            return ".".join(parts[:length])
    return ".".join(parts)

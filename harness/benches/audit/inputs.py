"""What an audit depends on outside a node's folder, and which of its settings are secret."""

import contextlib
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.benches.audit.subjects import VARIABLE, Subject
from harness.imports import Package
from provision import node_folder

_PACKAGE = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)
_IMPORT = re.compile(rb"\bfrom\s[^\n]*\bimport\s*\([^)]*|^.*\bimport.*", re.MULTILINE)
_SECRET_NAME = re.compile(
    r"(key|secret|token|password|passwd|passphrase|credentials?|auth|authorization|bearer|dsn"
    r"|connection_?string)$",
    re.IGNORECASE,
)


def beyond_its_folder(subject: Subject) -> Iterator[Path | str]:
    for name in subject.variables:
        value = os.environ.get(name, "").encode(errors="replace")
        yield f"{name} is {hashlib.sha256(value).hexdigest()}"
    if subject.is_private:
        yield "the samples' words are withheld"
    for folder in filter(None, (each.folder for each in subject.components)):
        yield from (neighbours := _neighbours(folder))
        yield from _packages([folder, *neighbours])


def secrets(subject: Subject) -> list[str]:
    """Each also as a result's JSON spells it. The longest come first."""
    found = {y for x in _secrets(subject) for y in (x, json.dumps(x, ensure_ascii=False)[1:-1])}
    return sorted(found, key=lambda each: (-len(each), each))


def _secrets(subject: Subject) -> Iterator[str]:
    """The values of its variables, and of the fields that their definition or name calls secret."""
    yield from filter(None, map(os.environ.get, [*subject.variables, "ROCKETRIDE_APIKEY"]))
    yield from _secret_values(subject.pipeline, set())
    for component in subject.components:
        fields = component.service.definition.get("fields") if component.service else None
        marked = {
            name.rpartition(".")[2]
            for name, field in (fields.items() if isinstance(fields, dict) else ())
            if isinstance(field, dict)
            and (field.get("secure") or field.get("format") == "password")
        }
        yield from _secret_values(component.config, marked)


def _secret_values(value: Any, marked: set[str], *, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            hidden = is_secret or name in marked or bool(_SECRET_NAME.search(name))
            yield from _secret_values(inner, marked, is_secret=hidden)
    elif isinstance(value, list):
        for inner in value:
            yield from _secret_values(inner, marked, is_secret=is_secret)
    elif is_secret and isinstance(value, str) and value and not VARIABLE.fullmatch(value):
        yield value


def _packages(paths: list[Path]) -> list[Package]:
    """An import that failed may work once its package is installed."""
    found = (x for path in paths for source in _sources(path) for x in _PACKAGE.findall(source))
    return [Package(x) for x in sorted({each.decode() for each in found} - sys.stdlib_module_names)]


def _sources(path: Path) -> list[bytes]:
    if path.is_file():
        return [path.read_bytes()]
    with contextlib.suppress(node_folder.BadNode):  # It is too large to be a node's helper.
        return [x for name, x in node_folder.files(path).items() if name.endswith(".py")]
    return []


def _neighbours(folder: Path) -> list[Path]:
    """The modules and packages beside a node that a line with `import` names, and so on."""
    found, unread = {folder}, [folder]
    for path in unread:
        lines = b" ".join(line for source in _sources(path) for line in _IMPORT.findall(source))
        for name in sorted(set(re.findall(r"\w+", lines.decode(errors="replace")))):
            for each in folder.parent / name[:100], folder.parent / f"{name[:100]}.py":
                if each not in found and (each.is_file() or any(each.glob("*.py"))):
                    found.add(each)
                    unread.append(each)
    return unread[1:]

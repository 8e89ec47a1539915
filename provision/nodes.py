"""Put a node where an engine will find it: `<bundle>/nodes/`, the one way common to all."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from provision.errors import Unavailable

_DEFINITION = "services.json"


def hashed_name(node: Path) -> str:
    """A name that changes with the node's content, so that runs can share a bundle."""
    digest = hashlib.sha256()
    for name, content in _files(node).items():
        digest.update(name.encode() + b"\0" + content.replace(b"\r\n", b"\n"))
    return f"{node.name}_{digest.hexdigest()[:12]}"


def install(node: Path, bundle: Path) -> str:
    """Install `node` under its hashed name, overwriting nothing. Returns its provider."""
    name = hashed_name(node)
    if not (bundle / "nodes" / name).exists():
        files = _files(node)
        definition = json.loads(files[_DEFINITION])
        definition.update(protocol=f"{name}://", path=f"nodes.{name}", prefix=name)
        files[_DEFINITION] = json.dumps(definition, indent=2).encode()
        _place(files, bundle, name, replace=False)
    return name


def install_as_is(node: Path, bundle: Path) -> None:
    """Install `node` under its own name, in place of any older copy."""
    _place(_files(node), bundle, node.name, replace=True)


def problem_with(node: Path) -> str | None:
    """What would stop the whole engine, were this folder installed as a node."""
    try:
        source = (node / _DEFINITION).read_text(encoding="utf-8-sig")
        # The engine's own definitions have comments, which only it can check.
        if not re.search(r"(^|\s)(//|/\*)", source) and "config" in json.loads(source):
            return f"its {_DEFINITION} has a top-level `config` key. Remove that."
    except (OSError, ValueError, TypeError) as error:
        return f"its {_DEFINITION} can't be read ({error}). Give a node's own folder."
    return None


def _files(node: Path) -> dict[str, bytes]:
    files = (path for path in node.rglob("*") if path.is_file())
    named = {path.relative_to(node).as_posix(): path for path in files}
    return {name: named[name].read_bytes() for name in sorted(named) if "__pycache__" not in name}


def _place(files: dict[str, bytes], bundle: Path, name: str, *, replace: bool) -> None:
    target = bundle / "nodes" / name
    try:
        # Staged outside nodes/, where a half-written definition would stop the whole engine.
        staging = Path(tempfile.mkdtemp(prefix=".rrmatrix-", dir=bundle))
        try:
            for relative, content in files.items():
                path = staging / "new" / relative
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            if replace and target.exists():
                target.rename(staging / "old")
            (staging / "new").rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        if replace or not os.path.isdir(target):  # noqa: PTH112 (never raises)
            raise Unavailable(
                f"can't install the node in {target.parent}: {error.strerror}. "
                "Free some space there, make it writable, or use a copy of the bundle."
            ) from error
        # Otherwise another run has just installed the same node.

"""Put a node where an engine will find it: `<bundle>/nodes/`, the one way common to all.

A bundle may be the user's own, and other runs share it. So nothing that is there is ever replaced,
and a node that is not ours stays only while it is served.
"""

import contextlib
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock

from provision import cache, host, node_folder
from provision.errors import Unavailable
from provision.node_folder import BadNode
from provision.reference.services import DEFINITION_FILES

_DEFINITION = "services.json"
_LOANS = ".rrmatrix-loans"
"""In a bundle: for each folder that `lent` placed, a lock that its process holds."""
_MARK = ".rrmatrix-lent"
"""In each folder that `lent` placed. We remove no folder that lacks it."""


def hashed_name(node: Path) -> str:
    """A name that changes with the node's content, so that runs can share a bundle."""
    digest = hashlib.sha256()
    for name, content in node_folder.files(node).items():
        digest.update(name.encode() + b"\0" + content.replace(b"\r\n", b"\n"))
    return f"{node.name}_{digest.hexdigest()[:12]}"


def install(node: Path, bundle: Path, name: str | None = None) -> str:
    """Install a node of ours for good, by default under its hashed name. Returns its provider."""
    _clear_leftovers(bundle)
    name = name or hashed_name(node)
    target = bundle / "nodes" / name
    if not target.exists():
        files = node_folder.files(node)
        definition = json.loads(files[_DEFINITION])
        definition.update(protocol=f"{name}://", path=f"nodes.{name}", prefix=name)
        files[_DEFINITION] = json.dumps(definition, indent=2).encode()
        with cache.locked("nodes", lambda line: None):
            if not target.exists():  # Another run may have installed it while we waited.
                _place(files, bundle, target)
    return name


@contextlib.contextmanager
def lent(node: Path, bundle: Path) -> Iterator[None]:
    """Someone's node under its own names, until the block ends or, after a kill, the next run."""
    _clear_leftovers(bundle)
    services, files = node_folder.services(node), node_folder.files(node)
    package = services[0].package.split(".")
    code, home = bundle.joinpath(*package), bundle / "nodes" / package[-1]
    if code.is_dir() and not (code / _MARK).exists() and node_folder.files(code) == files:
        yield  # The bundle has this very node.
        return
    taken = _providers(bundle)
    for service in services:
        if other := taken.get(service.provider.casefold()):
            raise _occupied(other)
    definitions = {
        name: json.dumps(node_folder.read_definition(node / name), indent=2).encode()
        for name in filter(node_folder.is_definition, files)
    }
    # An engine looks for definitions in nodes/ alone, but imports from anywhere in its bundle.
    inside = code.is_relative_to(bundle / "nodes")
    with contextlib.ExitStack() as stack:
        stack.enter_context(_loan(files | definitions, bundle, code))
        if not inside:
            stack.enter_context(_loan(definitions, bundle, home))
        yield


def broken(bundle: Path) -> dict[Path, str]:
    """The folders in a bundle whose definitions would stop its engine, and why."""
    found = {}
    for path in sorted(bundle.glob(f"nodes/*/{DEFINITION_FILES}")):
        try:
            node_folder.read_definition(path)
        except BadNode as error:
            found[path.parent] = str(error)
    return found


@contextlib.contextmanager
def _loan(files: Mapping[str, bytes], bundle: Path, target: Path) -> Iterator[None]:
    lock = filelock.FileLock(bundle / _LOANS / ".".join(target.relative_to(bundle).parts))
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(blocking=False))
            if target.exists():
                raise _occupied(target)
            # Some versions of filelock delete their file, so the record is a file of its own.
            record = Path(f"{lock.lock_file}.loan")
            record.touch()
            stack.callback(_take_back, bundle, target, record)
            _place({**files, _MARK: b""}, bundle, target)
        except filelock.Timeout:
            raise _occupied(target) from None
        except OSError as error:
            raise _unwritable(target, error) from error
        yield


def _clear_leftovers(bundle: Path) -> None:
    """A lock ends with its process, so a loan whose lock is free has no owner."""
    for record in (bundle / _LOANS).glob("*.loan"):
        lock = filelock.FileLock(record.with_suffix(""), blocking=False)
        with contextlib.suppress(OSError), lock:
            _take_back(bundle, bundle.joinpath(*record.stem.split(".")), record)
    # Earlier releases left served nodes here, broken ones too. All of this folder is ours.
    if bundle == cache.root() / "reference":
        for folder in broken(bundle):
            shutil.rmtree(folder, ignore_errors=True)


def _take_back(bundle: Path, target: Path, record: Path) -> None:
    with contextlib.suppress(OSError):  # The record stays, so the next run tries again.
        if (target / _MARK).exists():
            with _staging(bundle) as staging:
                host.replace(target, staging / "old")
        record.unlink()


def _providers(bundle: Path) -> dict[str, Path]:
    """The folder that defines each provider. The engine ignores their letter case."""
    found = {}
    for path in bundle.glob(f"nodes/**/{DEFINITION_FILES}"):
        with contextlib.suppress(BadNode):
            provider = node_folder.provider_of(node_folder.read_definition(path))
            found[provider.casefold()] = path.parent
    return found


def _place(files: Mapping[str, bytes], bundle: Path, target: Path) -> None:
    try:
        with _staging(bundle) as staging:
            node_folder.write(files, staging / "new")
            target.parent.mkdir(parents=True, exist_ok=True)
            host.replace(staging / "new", target)
    except OSError as error:
        raise _unwritable(target, error) from error


@contextlib.contextmanager
def _staging(bundle: Path) -> Iterator[Path]:
    """Outside nodes/, where half of a definition would stop the whole engine."""
    with tempfile.TemporaryDirectory("", ".rrmatrix-", bundle, ignore_cleanup_errors=True) as name:
        yield Path(name)


def _occupied(folder: Path) -> BadNode:
    return BadNode(
        f"the engine already has a node of that name, in {folder}, and rrmatrix replaces none. "
        "Change your node's `protocol` and `path`, or remove that folder yourself. "
        "`rrmatrix audit` can test the node as it is."
    )


def _unwritable(target: Path, error: OSError) -> Unavailable:
    return Unavailable(
        f"can't install the node in {target.parent}: {error.strerror}. "
        "Free some space there, make it writable, or use a copy of the bundle."
    )

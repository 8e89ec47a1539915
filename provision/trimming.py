"""Set aside the requirement files of code that a run does not load.

The engine resolves all those files together, machine-learning nodes included, and one bad line in
any of them stops it. It skips a file that is missing.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from provision import host

_SET_ASIDE = ".set-aside"
_REQUIREMENTS = ("requirement*.txt", "ai/**/requirement*.txt", "nodes/**/requirement*.txt")
_IN_USE = ("ai/account", "ai/modules", "ai/web", "nodes/response", "nodes/webhook")
"""The server loads parts of these by name, so all that they hold counts."""
# Not `ast`, since the engine's Python may be newer than ours.
_IMPORT = re.compile(r"^( *)(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)", re.MULTILINE)


def trim(bundle: Path) -> list[str]:
    """Returns the names of the files that it set aside."""
    loaded = {bundle / "ai", bundle / "nodes", *(each.parent for each in _loaded_modules(bundle))}
    names = sorted(
        file.relative_to(bundle).as_posix()
        for pattern in _REQUIREMENTS
        for file in bundle.glob(pattern)
        if file.parent not in loaded and not any(file.is_relative_to(bundle / x) for x in _IN_USE)
    )
    for name in names:
        host.replace(bundle / name, bundle / f"{name}{_SET_ASIDE}")
    return names


def _loaded_modules(bundle: Path) -> set[Path]:
    """The server, the nodes in use, and all of the bundle that they import."""
    waiting = [*bundle.glob("ai/*.py"), *bundle.glob("nodes/*.py")]
    waiting += [module for folder in _IN_USE for module in (bundle / folder).rglob("*.py")]
    loaded = set()
    while waiting:
        if (module := waiting.pop()) not in loaded:
            loaded.add(module)
            waiting += filter(Path.is_file, _imported_by(module, bundle))
    return loaded


def _imported_by(module: Path, bundle: Path) -> Iterator[Path]:
    """Each file that its imports could mean, with the packages on the way.

    The server's functions import machine learning on demand, so only a node's are followed.
    """
    code = module.read_text(encoding="utf-8", errors="replace")
    for indent, source, names in _IMPORT.findall(code):
        if indent and not module.is_relative_to(bundle / "nodes"):
            continue
        dots = len(source) - len(source.lstrip("."))
        for name in re.findall(r"\w[\w.]*", names):
            path = module.parents[min(dots, len(module.parents)) - 1] if dots else bundle
            for part in filter(None, f"{source}.{name}".split(".")):
                path /= part
                yield from (path / "__init__.py", path.with_suffix(".py"))

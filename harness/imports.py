"""Import large libraries sooner, and a user's files by their path."""

import contextlib
import gc
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

FILE_MODULE = "rrmatrix_file_"


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """An import makes many objects and no garbage, so the collector only slows it down."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Nor need any later collection look at them, in a timed window least of all.
        gc.enable()


def from_path(path: Path) -> ModuleType:
    """A .py file or a package's folder. It is imported again only if it has changed."""
    import hashlib  # Slow to import, and --help imports this module.

    file = (path / "__init__.py" if path.is_dir() else path).absolute()
    name = FILE_MODULE + hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()[:12]
    if name not in sys.modules:
        # With its folder as its path, it can import its neighbours by `from . import other`.
        folder = [str(file.parent)]
        spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=folder)
        if not (spec and spec.loader):
            raise ImportError("it is not a .py file")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def resolve(name: str) -> Any:
    """`module:function` or `file.py:function`."""
    where, _, function = name.rpartition(":")
    module = from_path(Path(where)) if where.endswith(".py") else importlib.import_module(where)
    return getattr(module, function)

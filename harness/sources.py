"""Which files a user's code may import. It is read and not run, so imports in functions count.

Finding a file too many only repeats a rep. Missing one would let a stale rep pass.
"""

import ast
import contextlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_OUR_PACKAGES = ("harness", "provision", "rrmatrix")
"""They lie beside a plug-in that is kept in a clone."""
_DEPTH = 3
"""How many folders up, and then down, a path is followed that the code adds to `sys.path`."""


def sources(path: Path, search_path: Iterable[str] = ()) -> list[Path]:
    """A .py file or a package, with the files that it reaches, but for installed packages."""
    path = path.absolute()
    found = set(path.rglob("*.py")) if path.is_dir() else {path}
    roots = {path if path.is_dir() else path.parent, *(Path(x).absolute() for x in search_path)}
    while True:
        trees = list(_parsed(found))
        known = len(found), len(roots)
        roots.update(folder for file, tree in trees for folder in _added_folders(file, tree))
        own = [root for root in roots if not _is_installed(root)]
        found.update(each for file, tree in trees for each in _imported(file, tree, own))
        if known == (len(found), len(roots)):
            return sorted(found)


def _parsed(files: Iterable[Path]) -> Iterator[tuple[Path, ast.AST]]:
    for file in files:
        with contextlib.suppress(OSError, SyntaxError, ValueError):  # Importing it will say why.
            yield file, ast.parse(file.read_bytes())


def _is_installed(folder: Path) -> bool:
    return "site-packages" in folder.parts or folder.is_relative_to(Path(os.__file__).parent)


def _added_folders(file: Path, tree: ast.AST) -> set[Path]:
    """If the file touches `sys.path`: the folders around it, and those that its strings name."""
    names = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    if names.isdisjoint({"sys.path", "site.addsitedir"}):
        return set()
    folders, words = set(file.parents[:_DEPTH]), _strings(tree)
    for _ in range(_DEPTH):
        joined = (os.path.normpath(folder / word) for folder in folders for word in words)
        folders |= set(map(Path, filter(os.path.isdir, joined)))
    return folders


def _strings(tree: ast.AST) -> set[str]:
    values = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {value for value in values if isinstance(value, str) and value.isprintable()}


def _imported(file: Path, tree: ast.AST, roots: list[Path]) -> Iterator[Path]:
    for level, name in _imports(tree):
        top = name.partition(".")[0]
        if level or not (top in _OUR_PACKAGES or top in sys.stdlib_module_names):
            for folder in file.parents[level - 1 : level] if level else [*roots, file.parent]:
                yield from _module_files(folder, name)
    scripts = [word for word in _strings(tree) if word.endswith(".py")]  # As for `runpy.run_path`.
    paths = itertools.starmap(os.path.join, itertools.product([*roots, file.parent], scripts))
    yield from (Path(os.path.normpath(path)) for path in filter(os.path.isfile, paths))


def _imports(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Each dotted name, with the number of dots before it."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((level, f"{module or ''}.{alias.name}") for alias in names)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield len(name) - len(name.lstrip(".")), name


def _module_files(folder: Path, dotted_name: str) -> Iterator[Path]:
    for part in filter(None, dotted_name.split(".")):
        yield from filter(os.path.isfile, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder /= part

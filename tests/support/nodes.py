"""The model-written nodes in tests/nodes/, each of which is the `__init__.py` of a node.

`FAILS` lists the claims that a node must fail, and `DEFINITION` adds to its services.json.
`python -m tests.support.nodes DIR` writes them all as node folders.
"""

import ast
import json
import sys
from pathlib import Path

from provision import node_folder

SOURCES = {path.stem: path for path in sorted(Path(__file__).parents[1].glob("nodes/*/*.py"))}


def of_kind(kind):
    return [name for name, path in SOURCES.items() if path.parent.name == kind]


def declared(name, constant, default):
    for statement in ast.parse(SOURCES[name].read_bytes()).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == constant:
            return ast.literal_eval(statement.value)
    return default


def make_node(folder, code="", file="services.json", **definition):
    definition = {
        "protocol": f"{folder.name}://",
        "node": "python",
        "register": "filter",
        "path": f"nodes.{folder.name}",
        "lanes": {"text": ["text"]},
        **definition,
    }
    node_folder.write({file: json.dumps(definition).encode(), "__init__.py": code.encode()}, folder)
    return folder


def copy_node(name, folder):
    code = SOURCES[name].read_text(encoding="utf-8")
    return make_node(folder, code, **declared(name, "DEFINITION", {}))


if __name__ == "__main__":
    for each, source in SOURCES.items():
        copy_node(each, Path(sys.argv[1], source.parent.name, each))

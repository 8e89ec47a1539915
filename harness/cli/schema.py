"""rrmatrix schema"""

import argparse
import json

from harness.errors import Exit
from harness.plan.json_schema import json_schema

_SHORT = 120


def command(_: argparse.Namespace) -> Exit:
    print(_written(json_schema()))
    return Exit.OK


def _written(value: object, indent: str = "") -> str:
    """JSON with each short value on one line."""
    line, deeper = json.dumps(value), indent + "  "
    if len(line) <= _SHORT or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        parts = [f"{json.dumps(key)}: {_written(each, deeper)}" for key, each in value.items()]
    else:
        parts = [_written(each, deeper) for each in value]
    inside = ",\n".join(deeper + part for part in parts)
    return f"{line[0]}\n{inside}\n{indent}{line[-1]}"

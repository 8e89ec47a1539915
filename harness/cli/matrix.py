"""The commands about a matrix file: plan and schema."""

import argparse
import json
import sys

from harness.errors import Exit
from harness.plan.selection import select
from harness.plan.selectors import Selectors
from harness.runner.estimate import Estimate

_LINE_WIDTH = 120


def plan(options: argparse.Namespace) -> Exit:
    selection = select(Selectors.parsed(options))
    for line in selection.announcements():
        print(line, file=sys.stderr)
    estimate = Estimate(selection)
    if options.json:
        cells = [
            {
                "id": cell.id,
                **vars(cell),
                "pins": selection.pins(cell),
                "benches": selection.benches(cell),
            }
            for cell in selection.cells
        ]
        document: dict[str, object] = {
            "profile": selection.profile,
            "reps": selection.reps,
            "cells": cells,
        }
        document |= {"until_settled": selection.until_settled, "budget_s": selection.budget_s}
        document["estimate_s"] = round(estimate.seconds(), 1)
        print(json.dumps(document, indent=2))
        return Exit.OK
    width = max(len(cell.id) for cell in selection.cells)
    for cell in selection.cells:
        print(f"{cell.id:{width}}  {', '.join(selection.benches(cell))}")
    print(f"\n{selection.describe()}", *estimate.lines(), sep="\n")
    return Exit.OK


def schema(_: argparse.Namespace) -> Exit:
    from harness.plan.json_schema import json_schema  # `plan` starts sooner without it.

    print(_compact_json(json_schema()))
    return Exit.OK


def _compact_json(value: object, indent: str = "") -> str:
    """JSON with each short value on one line."""
    line, deeper = json.dumps(value), indent + "  "
    if len(line) <= _LINE_WIDTH or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        parts = [f"{json.dumps(key)}: {_compact_json(each, deeper)}" for key, each in value.items()]
    else:
        parts = [_compact_json(each, deeper) for each in value]
    inside = ",\n".join(deeper + part for part in parts)
    return f"{line[0]}\n{inside}\n{indent}{line[-1]}"

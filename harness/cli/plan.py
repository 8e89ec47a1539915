"""rrmatrix plan"""

import argparse
import json
import sys

from harness.errors import Exit
from harness.plan.selection import select
from harness.plan.selectors import Selectors


def command(options: argparse.Namespace) -> Exit:
    selection = select(Selectors.parsed(options))
    for line in selection.variables.announcements():
        print(line, file=sys.stderr)
    if options.json:
        cells = [
            {"id": cell.id, **vars(cell), "benches": selection.benches(cell)}
            for cell in selection.cells
        ]
        document = {"profile": selection.profile, "reps": selection.reps, "cells": cells}
        print(json.dumps(document, indent=2))
        return Exit.OK
    width = max(len(cell.id) for cell in selection.cells)
    for cell in selection.cells:
        print(f"{cell.id:{width}}  {', '.join(selection.benches(cell))}")
    print(f"\n{selection.describe()}")
    return Exit.OK

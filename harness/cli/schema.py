"""rrmatrix schema"""

import argparse
import json

from harness.errors import Exit
from harness.plan.json_schema import json_schema


def command(_: argparse.Namespace) -> Exit:
    print(json.dumps(json_schema(), indent=2))
    return Exit.OK

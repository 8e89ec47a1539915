"""The commands that ask when a verdict changed: bisect and history."""

import argparse
import json
import sys

from harness.cli.console import new_console
from harness.errors import Exit
from harness.plan.selectors import Selectors


def bisect(options: argparse.Namespace) -> Exit:
    from harness.runner.bisect import bisect  # Slow to import, and `history` doesn't need it.

    console = new_console()
    if options.json:
        console.file = sys.stderr
    selectors = Selectors.parsed(options)
    account = bisect(options.claim, options.builds, selectors, options.out, console)
    console.print()
    for sentence in account.sentences():
        console.print(sentence)
    if options.json:
        print(json.dumps(account.document(), indent=2))
    return account.exit_code

"""rrmatrix size"""

import argparse
import json

from harness.code_size import measure
from harness.errors import Exit

_REPORT = """\
Medians over {builds} pair(s) of builds
                RocketRide  LangChain  Ratio
lines           {rocketride_lines:>10}  {langchain_lines:>9}  {median_line_ratio}×
characters      {rocketride_chars:>10}  {langchain_chars:>9}  {char_ratio}×
code lines      {rocketride_code_lines:>10}  {langchain_code_lines:>9}  {code_line_ratio}×

The published method takes the median of each pair's ratio of lines: {line_ratio}×.
Code lines leave out blanks, comments and docstrings."""


def command(options: argparse.Namespace) -> Exit:
    sizes = measure(options.folder)
    shown = {name: "–" if value is None else value for name, value in sizes.items()}
    print(json.dumps(sizes, indent=2) if options.json else _REPORT.format_map(shown))
    return Exit.OK

"""rrmatrix trace"""

import argparse
import json

from harness.errors import BadInput, Exit, Fault
from harness.judge.topology import topology
from harness.store import trace_file


def command(options: argparse.Namespace) -> Exit:
    mend = "Give a trace: one JSON event a line, gzipped or plain."
    try:
        with options.file.open("rb") as file:
            trace = trace_file.read(file, str(options.file))
    except OSError as error:
        raise BadInput(f"can't read {options.file}: {error.strerror}. {mend}") from error
    except Fault as fault:
        raise BadInput(f"{fault}. {mend}") from fault
    found = topology(trace)
    if options.json:
        print(json.dumps(vars(found), indent=2))
    else:
        for name, value in vars(found).items():
            print(f"{name:18} {'–' if value is None else value}")
        for pid, markers in trace.pipes.items():
            tids = list(dict.fromkeys(marker.tid for marker in markers))
            steps = (
                f"{tids.index(marker.tid) + 1}{'!' * bool(marker.error)}" for marker in markers
            )
            print(f"pipe {pid:<13} {' '.join(steps)}")
        if found.markers:
            print("Each number is the thread of one document, in order; ! is an error.")
    # A trace with no marker is no evidence, and must not read as no errors.
    return Exit.OK if found.markers else Exit.NO_EVIDENCE

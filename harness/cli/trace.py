"""rrmatrix trace"""

import argparse
import json
from pathlib import Path

from harness.errors import BadInput, Error, Exit, Fault
from harness.judge.topology import Topology, topology
from harness.model.trace import Trace
from harness.store import trace_file

_MEND = "Give a trace: one JSON event a line, gzipped or plain."


def command(options: argparse.Namespace) -> Exit:
    trace = _read(options.file)
    found = topology(trace)
    if options.json:
        print(json.dumps(vars(found), indent=2))
    else:
        _show(found, trace)
    if not found.markers:
        raise Error(f"{options.file} holds no marker, so it says nothing of threads or errors.")
    return Exit.OK


def _read(path: Path) -> Trace:
    try:
        with path.open("rb") as file:
            return trace_file.read(file, str(path))
    except OSError as error:
        raise BadInput(f"can't read {path}: {error.strerror}. {_MEND}") from error
    except Fault as fault:
        raise BadInput(f"{fault}. {_MEND}") from fault


def _show(found: Topology, trace: Trace) -> None:
    for name, value in vars(found).items():
        print(f"{name:18} {'–' if value is None else value}")
    for pid, markers in trace.pipes.items():
        tids = dict.fromkeys(marker.tid for marker in markers)
        numbers = {tid: number for number, tid in enumerate(tids, 1)}
        steps = (f"{numbers[each.tid]}{'' if each.error is None else '!'}" for each in markers)
        print(f"pipe {pid:<13} {' '.join(steps)}")
    if found.markers:
        print("Each number is the thread of one document, in order; ! is an error.")

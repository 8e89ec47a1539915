"""How large an input may be. Each is far above real use; docs/limits.md lists them."""

from provision.ports import MAX_PIPES

_MIB = 2**20

MATRIX_BYTES = _MIB // 4
MATRIX_DEPTH = 20
MATRIX_VALUES = 50_000
"""After aliases are expanded."""
CELLS = 5_000
M = MAX_PIPES
REPS = 1_000
DOCS = 4_096

RUN_FILES = 200_000
RUN_REPS = 15_000
"""Planned reps in one run, of all its trials together."""
JSON_BYTES = _MIB
RUN_JSON_BYTES = 96 * _MIB
TRACE_LINE_BYTES = _MIB
TRACE_BYTES = 256 * _MIB
TRACE_RECORDS = 100_000
"""Markers and tasks in one trace."""
UNPACKED_BYTES = 2_048 * _MIB
"""Of one zip, and of all the traces of one run folder."""

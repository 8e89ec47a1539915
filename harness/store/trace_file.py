"""Trace files: one event a line, gzipped or plain, in any encoding that a shell saves."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from typing import IO
from zipfile import BadZipFile

from pydantic_core import from_json

from harness import limits, text
from harness.errors import Fault
from harness.model.trace import Trace

_GZIP = b"\x1f\x8b"
_LEAST_LINE_COST = 256  # So that the limit on bytes also bounds the number of lines.


def read(file: IO[bytes], path: str, spend: Callable[[int], None] = lambda _: None) -> Trace:
    """Stream a trace. `spend` is told the cost of each line, and may raise."""
    trace, number, total = Trace(), 0, 0
    try:
        for number, line in enumerate(_lines(file), 1):  # noqa: B007
            cost = max(len(line), _LEAST_LINE_COST)
            spend(cost)
            total += cost
            if len(line) > limits.TRACE_LINE_BYTES:
                raise ValueError(f"longer than the limit of {limits.TRACE_LINE_BYTES} bytes")
            if total > limits.TRACE_BYTES or trace.size > limits.TRACE_RECORDS:
                raise ValueError("past the limit on a trace's size")
            if line.strip():
                record = from_json(line)
                if not isinstance(record, dict) or "msg" not in record:
                    raise ValueError("not an event")
                trace.add(record["msg"])
    except (ValueError, OSError, EOFError, zlib.error, BadZipFile) as error:
        raise Fault(f"{path} can't be read at line {max(number, 1)}: {error}") from error
    return trace


def _lines(file: IO[bytes]) -> Iterator[str]:
    packed = file.read(2) == _GZIP
    file.seek(0)
    with gzip.GzipFile(fileobj=file) if packed else file as plain:
        encoding = text.encoding_of(plain.read(4))
        plain.seek(0)
        with io.TextIOWrapper(plain, encoding) as lines:
            yield from iter(lambda: lines.readline(limits.TRACE_LINE_BYTES + 1), "")

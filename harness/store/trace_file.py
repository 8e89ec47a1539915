"""Trace files: one event a line, gzipped or plain, in any encoding that a shell saves."""

import codecs
import io
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any
from zipfile import BadZipFile

from pydantic_core import from_json

from harness import limits, text
from harness.errors import Fault
from harness.model.trace import Trace

_GZIP = b"\x1f\x8b"
_GZIP_WBITS = 16 + zlib.MAX_WBITS
_BLOCK_BYTES = 2**15
_LEAST_COST = 256  # Of a line or a block, so that the limit on bytes bounds their number too.


def read(file: IO[bytes], path: str, count: Callable[[int], None] = lambda _: None) -> Trace:
    """`count` is told the cost of each block before it is parsed."""
    trace, number = Trace(), 1
    try:
        for cost, lines in _bounded(file):
            count(cost)
            for line in lines:
                if line and not line.isspace():
                    trace.add(_event(line))
                if trace.size > limits.TRACE_RECORDS:
                    raise ValueError(f"it is past the limit of {limits.TRACE_RECORDS} records")
                number += 1
    except (ValueError, OSError, EOFError, zlib.error, BadZipFile) as error:
        raise Fault(f"{path} can't be read at line {number}: {error}") from error
    return trace


def costs(file: IO[bytes]) -> Iterator[int]:
    """What each block counts against a limit on bytes. It parses nothing, so it is quick."""
    return (cost for cost, _ in _bounded(file))


def _bounded(file: IO[bytes]) -> Iterator[tuple[int, list[str]]]:
    total = 0
    for size, lines in _lines(_plain_blocks(file)):
        cost = max(size, _LEAST_COST * (1 + len(lines)))
        if (total := total + cost) > limits.TRACE_BYTES:
            raise ValueError(f"it unpacks past the limit of {limits.TRACE_BYTES} bytes")
        yield cost, lines


def _event(line: str) -> Any:
    try:
        record = from_json(line, cache_strings="keys")  # Few values recur.
    except ValueError as error:
        raise ValueError("it is not valid JSON") from error
    if not isinstance(record, dict) or "msg" not in record:
        raise ValueError("it is not an event")
    return record["msg"]


def _plain_blocks(file: IO[bytes]) -> Iterator[bytes]:
    first = file.read(_BLOCK_BYTES)
    blocks = itertools.chain([first], iter(lambda: file.read(_BLOCK_BYTES), b""))
    return _gunzipped(blocks) if first.startswith(_GZIP) else blocks


def _gunzipped(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The gzip module would read a padded or endless header byte by byte, unseen by any limit."""
    member = zlib.decompressobj(_GZIP_WBITS)
    for block in blocks:
        packed = block
        while packed:
            if member.eof:
                member = zlib.decompressobj(_GZIP_WBITS)
            yield member.decompress(packed, _BLOCK_BYTES)
            packed = member.unused_data if member.eof else member.unconsumed_tail
    if not member.eof:
        raise EOFError("the gzip file is cut short")


def _lines(blocks: Iterator[bytes]) -> Iterator[tuple[int, list[str]]]:
    """The size of each block, and the lines that it completes."""
    first = next(blocks)
    decoder = codecs.getincrementaldecoder(text.encoding_of(first))()
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    begun = ""
    for block in itertools.chain([first], blocks):
        lines = newlines.decode(block).split("\n")
        lines[0] = begun + lines[0]
        if len(lines[0]) > limits.TRACE_LINE_CHARACTERS:
            raise ValueError(
                f"it is longer than the limit of {limits.TRACE_LINE_CHARACTERS} characters"
            )
        begun = lines.pop()
        yield len(block), lines
    yield 0, [begun + newlines.decode(b"", final=True)]

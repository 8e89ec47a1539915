"""The lines by which the work reports itself. New fields go at the end of a line."""

import hashlib
import json
import sys
import threading
from pathlib import Path

_writing = threading.Lock()


def content_hash(folder: Path) -> str:
    """A hash of a node's Python source that is the same for LF and CRLF.

    Reps with different hashes are never pooled or compared. So after an edit that leaves the work
    as it was, same_work.json maps the new source's hash to the one that saved reps have.
    """
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.py"), key=lambda path: path.name):
        digest.update(path.name.encode() + b"\0" + path.read_bytes().replace(b"\r\n", b"\n"))
    source = digest.hexdigest()[:12]
    return str(json.loads((folder / "same_work.json").read_bytes()).get(source, source))


NODE_HASH = content_hash(Path(__file__).parent)


def line(kind: str, *values: object, **fields: object) -> str:
    """One ASCII line: the engine drops lines that are not UTF-8, and its stderr may be ASCII."""
    parts = [kind, *values, *(f"{key}={value}" for key, value in fields.items())]
    escaped = (str(part).encode("unicode_escape").decode("ascii") for part in parts)
    return "\t".join(escaped) + "\n"


def emit(*lines: str) -> None:
    """Write lines in one piece, so that threads can't interleave them."""
    with _writing:
        sys.stderr.write("".join(lines))
        sys.stderr.flush()

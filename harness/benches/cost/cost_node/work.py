"""One document's work: the same source inside a pipe and under LangChain.

A document's marker is its result, and is not printed, so that no side pays for relaying output.
"""

import hashlib
import os
import sys
import threading
import time
import types
import zlib
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

_LONGEST_ERROR = 300


class Work:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = config
        self._file = _path_of(config["file"]) if "file" in config else None
        self._step: Callable[[str], str] | None = None
        self._loading = threading.Lock()

    def process(self, name: str) -> str:
        """Returns the document's marker. A warm-up document loads the work and does not run it."""
        did, failure, stage = "failed", "", "can't be imported:"
        e0, t0 = time.time(), time.perf_counter()
        try:
            with self._loading:
                self._step = self._step or self._load()
            stage = "raised"
            did = sys.version.split()[0] if name.startswith("warmup") else self._step(name)
        except BaseException as error:  # `sys.exit` too, which each side would treat its own way.
            failure = _line("RRBENCH_ERR", f"{stage} {self._describe(error)}")
        times = f"{t0:.6f}", f"{time.perf_counter():.6f}"
        where = f"tid={threading.get_ident()}", f"pid={os.getpid()}"
        return failure + _line(
            "RRBENCH", "cost", did, *times, *where, f"e0={e0:.6f}", f"doc={name}"
        )

    def _load(self) -> Callable[[str], str]:
        """Each step returns a word that shows what it did."""
        if self._file:
            os.chdir(_path_of(self._config["folder"]))
            return _users_step(self._file, self._config["function"])
        return self._wait if self._config["work"] == "wait" else self._compute

    def _wait(self, name: str) -> str:
        time.sleep(self._config["io_s"])
        return "waited"

    def _compute(self, name: str) -> str:
        first, total = first_number(name), 0
        for number in range(first, first + int(self._config["loops"])):
            total += number
        return str(total)

    def _describe(self, error: BaseException) -> str:
        """With the line of the user's file, and without its folder."""
        message, place = str(error), ""
        frame = error.__traceback__
        while frame and self._file:
            if frame.tb_frame.f_code.co_filename == self._file.name:
                place = f" (line {frame.tb_lineno})"
            frame = frame.tb_next
        if self._file:
            folder = f"{self._file.parent}{os.sep}"
            message = message.replace(folder, "").replace(repr(folder)[1:-1], "")
        return f"{type(error).__name__}: {message[:_LONGEST_ERROR]}{place}"


def _users_step(file: Path, function_name: str) -> Callable[[str], str]:
    source = file.read_bytes()
    sys.path.append(str(file.parent))  # Last, so that a neighbour hides none of the host's modules.
    function, ran = getattr(_load_module(file, source), function_name), source_hash(source)

    def step(name: str) -> str:
        result = function(name)
        if isinstance(result, Awaitable):
            import asyncio

            asyncio.run(_awaited(result))
        elif isinstance(result, types.GeneratorType | types.AsyncGeneratorType):
            raise TypeError("it returned a generator, whose work would never run. Return a list")
        return ran

    return step


async def _awaited(result: Awaitable[object]) -> None:
    await result


def _load_module(file: Path, source: bytes) -> Any:
    """A module of exactly these bytes. An import might use stale bytecode, and would write some."""
    module = sys.modules[f"rrmatrix_{file.stem}"] = types.ModuleType(f"rrmatrix_{file.stem}")
    module.__file__ = str(file)
    exec(compile(source, file.name, "exec"), vars(module))
    return module


def source_hash(source: bytes) -> str:
    """The same with any line ending, and with or without a BOM."""
    lines = source.removeprefix(b"\xef\xbb\xbf").splitlines()
    return hashlib.sha256(b"\n".join(lines)).hexdigest()[:12]


def first_number(name: str) -> int:
    """Where a document's sum starts, so that one document's result does not fit another."""
    return zlib.crc32(name.encode()) % 100_000


def _path_of(hexadecimal: str) -> Path:
    """The engine rewrites `${…}` and `%…%` in a config, so a path travels as hexadecimal."""
    return Path(os.fsdecode(bytes.fromhex(hexadecimal)))


def _line(*parts: str) -> str:
    return "\t".join(part.encode("unicode_escape").decode("ascii") for part in parts) + "\n"

"""Write a file so that a kill or a full disk leaves the old content or the new, never half."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from harness.errors import Error
from provision import host


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError) as error:
        raise Error(f"can't write to {folder}: a file is in the way. Give a folder.") from error
    except OSError as error:
        raise Error(
            f"can't write to {folder}: {error.strerror or error}. Free some space there, make it "
            "writable or choose another folder. What was finished is kept."
        ) from error


def write(path: Path, content: bytes, *, durable: bool = False) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            host.replace(partial, path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()

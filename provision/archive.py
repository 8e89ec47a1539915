"""Unpack a zip or tar.gz such that nothing lands, or points, outside its folder.

`zipfile` drops modes and links and fixes bad names in silence, and `tarfile` has no safe filter
before Python 3.11.4. So both only read here, and one set of rules does the writing.
"""

import contextlib
import functools
import gzip
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, Literal

from provision import host

_Kind = Literal["file", "folder", "symlink", "hardlink", "special"]

_TAR_KINDS: dict[bytes, _Kind] = {
    tarfile.DIRTYPE: "folder",
    tarfile.SYMTYPE: "symlink",
    tarfile.LNKTYPE: "hardlink",
}
_CHUNK = 1 << 20
_ENCRYPTED = 0x1
_FINDER_FILES = ("__MACOSX", ".DS_Store", "._")
DAMAGE = (
    EOFError,
    NotImplementedError,  # A zip's unknown compression.
    ValueError,  # A name that can't be decoded, or that holds a NUL.
    gzip.BadGzipFile,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


class BadArchive(Exception):
    """The text completes a sentence that begins with the archive's name."""


@dataclass(frozen=True)
class _Member:
    name: str
    kind: _Kind
    mode: int
    target: str
    open: Callable[[], IO[bytes] | None]


def extract(archive: Path, folder: Path) -> None:
    """Create `folder` from `archive`, leaving out a single folder that wraps everything.

    The caller owns `folder`'s parent, and removes it after a `BadArchive` or an `OSError`.
    """
    raw = folder.with_name("raw")
    raw.mkdir(parents=True)
    try:
        links = _write_all_but_symlinks(archive, raw)
        top = _top(raw, links)
        host.replace(top, folder)
        # Links come last, so that nothing is ever written through one.
        _write_symlinks({path.relative_to(top): link for path, link in links.items()}, folder)
    except DAMAGE as error:
        raise BadArchive(f"is damaged or incomplete ({error})") from error
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        raise BadArchive("gives a link or a file the name of another member") from error
    if top != raw:
        host.remove(raw)


def _write_all_but_symlinks(archive: Path, folder: Path) -> dict[Path, _Member]:
    links = {}
    with contextlib.closing(_members(archive)) as members:
        for member in members:
            path = member_path(member.name, folder)
            (path if member.kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
            if member.kind == "special":
                raise BadArchive(f"holds {member.name!r}, which is a device or a pipe")
            if member.kind == "symlink":
                links[path] = member
            elif member.kind != "folder":
                _write_file(member, path, folder)
    return links


def _write_file(member: _Member, path: Path, folder: Path) -> None:
    if member.kind == "hardlink":
        original = member_path(member.target, folder)
        if not original.is_file():
            raise BadArchive(f"links {member.name!r} to a file that it does not hold")
        if original != path:
            shutil.copy(original, path)
        return
    content = member.open()
    assert content is not None
    with content, path.open("wb") as file:
        shutil.copyfileobj(content, file, _CHUNK)
    if member.mode:
        # No set-id bits; and the owner can always write, or Windows could not delete the file.
        path.chmod(member.mode & 0o777 | 0o600)


def _write_symlinks(links: dict[Path, _Member], folder: Path) -> None:
    for path, link in links.items():
        target = link.target.replace("\\", "/")
        leads_to = posixpath.normpath(posixpath.join(path.parent.as_posix(), target))
        if PureWindowsPath(target).anchor or leads_to.partition("/")[0] == "..":
            raise _escape(link.name)
        (folder / path).symlink_to(Path(target), target_is_directory=(folder / leads_to).is_dir())
    # Each link may look harmless, and a chain of them still lead out.
    for path, link in links.items():
        if not Path(os.path.realpath(folder / path)).is_relative_to(folder.resolve()):
            raise _escape(link.name)


def member_path(name: str, folder: Path) -> Path:
    """Where `name` belongs. Windows' rules hold everywhere, so all hosts refuse the same names."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    # Windows drops trailing dots and spaces, and a drive in any part restarts the path.
    if name.startswith(("/", "\\")) or any(
        not part.rstrip(". ") or PureWindowsPath(part).drive for part in parts
    ):
        raise _escape(name)
    return folder.joinpath(*parts)


def _escape(name: str) -> BadArchive:
    return BadArchive(f"is refused: its member {name!r} points outside the folder")


def _top(raw: Path, links: dict[Path, _Member]) -> Path:
    entries = [entry for entry in raw.iterdir() if not entry.name.startswith(_FINDER_FILES)]
    if len(entries) == 1 and entries[0].is_dir() and all(entries[0] in p.parents for p in links):
        return entries[0]
    return raw


def _members(archive: Path) -> Generator[_Member, None, None]:
    with archive.open("rb") as file:
        magic = file.read(2)
    if magic == b"PK":
        return _zip_members(archive)
    if magic == b"\x1f\x8b":
        return _tar_members(archive)
    raise BadArchive("is neither a zip nor a tar.gz")


def _zip_members(archive: Path) -> Generator[_Member, None, None]:
    with zipfile.ZipFile(archive) as packed:
        for info in packed.infolist():
            if info.flag_bits & _ENCRYPTED:
                raise BadArchive("is protected by a password")
            mode = info.external_attr >> 16  # Zero in a zip that was made on Windows.
            kind: _Kind = "folder" if info.filename.endswith(("/", "\\")) else "file"
            target = ""
            if stat.S_ISLNK(mode):
                kind, target = "symlink", packed.read(info).decode("utf-8")
            yield _Member(info.filename, kind, mode, target, functools.partial(packed.open, info))


def _tar_members(archive: Path) -> Generator[_Member, None, None]:
    with gzip.open(archive) as stream, tarfile.TarFile(fileobj=stream, encoding="utf-8") as packed:
        for info in packed:
            kind = "file" if info.isreg() else _TAR_KINDS.get(info.type, "special")
            content = functools.partial(packed.extractfile, info)
            yield _Member(info.name, kind, info.mode, info.linkname, content)
        # tarfile stops early, and gzip checks its checksum only at the very end.
        while stream.read(_CHUNK):
            pass

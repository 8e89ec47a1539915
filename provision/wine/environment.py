"""Where the lane keeps its files, and the variables that its Windows side sees."""

import os
import re
from pathlib import Path, PureWindowsPath

from provision import cache

_LINUX_ONLY = (
    "CONDA_PREFIX",
    "DISPLAY",
    "PYTHONDONTWRITEBYTECODE",  # Bytecode goes to our cache, and compiling is slow under Wine.
    "PYTHONHOME",
    "PYTHONIOENCODING",  # This and PYTHONUTF8 would hide Windows' code page.
    "PYTHONPATH",
    "PYTHONUTF8",
    "SSL_CERT_DIR",
    "TMPDIR",
    "UV",
    "UV_PYTHON",
    "VIRTUAL_ENV",
    "WAYLAND_DISPLAY",
)
_FILES = (
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "PIP_CLIENT_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "SSL_CLIENT_CERT",
)
_PACKAGE_SOURCES = re.compile(r"(PIP|UV)_(FIND_LINKS|(DEFAULT_)?INDEX|(EXTRA_)?INDEX_URL)")
_LOCAL_SOURCE = re.compile(r"(?<![^\s,])(?:file://)?(?=/)")
_DLL_OVERRIDES = (
    "mscoree,mshtml=",  # No download of Mono or Gecko.
    "winemenubuilder.exe,winedbg.exe,winspool.drv=",  # No menu entries, debugger or printers.
    "ucrtbase=n,b",  # NumPy needs Microsoft's C runtime, which comes with conda's Python.
)


def folder() -> Path:
    return cache.root() / "wine"


def prefix() -> Path:
    """Wine's C: drive and registry."""
    return folder() / "prefix"


def python_home(version: str) -> Path:
    return folder() / f"python-{version}"


def windows_path(path: Path) -> str:
    """A Linux path as Windows programs see it: Wine mounts the root as Z:."""
    return str(PureWindowsPath("Z:/", *path.absolute().parts[1:]))


def variables(version: str) -> dict[str, str]:
    """Our environment, translated for the Windows side, with Wine's settings added."""
    home = python_home(version)
    inherited = {name: _translate(name, value) for name, value in os.environ.items()}
    return {name: value for name, value in inherited.items() if value is not None} | {
        "WINEARCH": "win64",
        "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
        "WINEDLLOVERRIDES": ";".join(_DLL_OVERRIDES),
        "WINEPATH": f"{windows_path(home)};{windows_path(home / 'Scripts')}",
        "WINEPREFIX": str(prefix()),
        "LC_ALL": "C.UTF-8",  # Wine makes this code page 1252, as on a US Windows.
        cache.VARIABLE: windows_path(folder() / "cache"),
        "UV_CACHE_DIR": windows_path(folder() / "uv"),
        # Bytecode holds paths, so the two sides must not share a checkout's __pycache__.
        "PYTHONPYCACHEPREFIX": windows_path(folder() / "pyc"),
        "PYTHONUNBUFFERED": "1",  # Its output is always a pipe, even when ours is a terminal.
    }


def _translate(name: str, value: str) -> str | None:
    if name in _LINUX_ONLY:
        return None
    if name in _FILES:
        return windows_path(Path(value)) if value else None
    if _PACKAGE_SOURCES.fullmatch(name):
        return _LOCAL_SOURCE.sub("file:///Z:", value)
    if name.startswith(("PIP_", "UV_")) and value.startswith("/"):
        return None  # A cache, a configuration or an interpreter of the Linux side.
    return value

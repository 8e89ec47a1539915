"""The command line: the real engine's, and `--dispatch`."""

import argparse
import contextlib
import hashlib
import ipaddress
import os
import sys
from pathlib import Path

from . import lifeline


def main() -> None:
    options = parse(sys.argv[1:])
    version = {
        "version": "reference",
        "hash": source_hash(Path(__file__).parent),
        "stamp": f"dispatch={options.dispatch}",
    }
    run(options, version)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m provision.reference", allow_abbrev=False)
    parser.add_argument("script", nargs="?", help="ignored: the real engine's ai/eaas.py")
    parser.add_argument("--dispatch", choices=["pinned", "pool", "rotating"], default="pool")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--autoterm", action="store_true", help="exit when stdin hangs up")
    parser.add_argument("--host", type=_loopback, default="127.0.0.1")
    parser.add_argument("--port", type=int, default=5565)
    parser.add_argument("--base_port", type=int, help="ignored: pipes open no ports")
    return parser.parse_args(arguments)


def run(options: argparse.Namespace, version: dict[str, str]) -> None:
    if options.version:
        print("Version: {version} hash: {hash} stamp: {stamp}".format_map(version))
        return
    if options.autoterm:
        lifeline.hold()

    # Imported late, so that `--version` answers at once.
    import asyncio

    from . import services
    from .server import Server

    try:
        key = os.environ.get("ROCKETRIDE_APIKEY", "")
        server = Server(services.scan(Path("nodes")), options.dispatch, version, key)
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(server.listen(options.host, options.port))
    except (OSError, OverflowError, ValueError) as error:
        sys.exit(f"The reference engine can't start: {error}")


def source_hash(folder: Path) -> str:
    """A hash of the folder's Python source that is the same for LF and CRLF."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.py"), key=lambda path: path.name):
        digest.update(path.name.encode() + b"\0" + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:8]


def _loopback(host: str) -> str:
    with contextlib.suppress(ValueError):
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return host
    raise argparse.ArgumentTypeError(f"{host!r} is not a loopback address; use 127.0.0.1")


if __name__ == "__main__":
    main()

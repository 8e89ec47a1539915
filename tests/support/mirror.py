"""A file server on loopback that can be told to misbehave, and archives for it to serve."""

import contextlib
import http.server
import io
import socketserver
import stat
import tarfile
import threading
import zipfile
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class Cut:
    """An answer that ends halfway. Without `declared`, no Content-Length gives it away."""

    body: bytes
    declared: bool = True


@dataclass(frozen=True)
class Held:
    """An answer that stops halfway until `Mirror.release` is set."""

    body: bytes


@dataclass(frozen=True)
class Tagged:
    """An answer with an ETag, which is a 304 to a client that has it."""

    body: bytes
    etag: str


@dataclass(frozen=True)
class Redirect:
    location: str


class Mirror(socketserver.ThreadingTCPServer):
    """`with Mirror() as mirror:` serves under `mirror.url`. What was not offered is a 404."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.requests = []  # Each one's path and query.
        self.headers = []
        self.holding = threading.Event()
        self.release = threading.Event()
        self._answers = {}

    def offer(self, name, *answers):
        """Answer in turn with bytes, a status or one of the classes above. The last repeats."""
        self._answers[f"/{name}"] = list(answers)

    def next_answer(self, path):
        answers = self._answers.get(unquote(urlsplit(path).path), [404])
        return answers.pop(0) if len(answers) > 1 else answers[0]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    timeout = 60

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.headers.append(self.headers)
        with contextlib.suppress(ConnectionError):
            self._answer(self.server.next_answer(self.path))

    def _answer(self, answer):
        match answer:
            case int():
                self._begin(answer, {"Content-Length": 0})
            case Redirect(location):
                self._begin(302, {"Content-Length": 0, "Location": location})
            case Tagged(_, etag) if self.headers["If-None-Match"] == etag:
                self._begin(304, {"ETag": etag})
            case Tagged(body, etag):
                self._begin(200, {"Content-Length": len(body), "ETag": etag})
                self.wfile.write(body)
            case Cut(body, declared):
                self._begin(200, {"Content-Length": len(body)} if declared else {})
                self.wfile.write(body[: len(body) // 2])
            case Held(body):
                self._begin(200, {"Content-Length": len(body)})
                self.wfile.write(body[: len(body) // 2])
                self.server.holding.set()
                self.server.release.wait()
                self.wfile.write(body[len(body) // 2 :])
            case _:
                self._begin(200, {"Content-Length": len(answer)})
                self.wfile.write(answer)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


@dataclass(frozen=True)
class File:
    content: bytes
    mode: int = 0o644


@dataclass(frozen=True)
class Link:
    target: str
    hard: bool = False


def pack(suffix, members):
    """A zip if `suffix` ends in "zip", or else a tar.gz, of {name: bytes, `File` or `Link`}."""
    members = {name: File(m) if isinstance(m, bytes) else m for name, m in members.items()}
    packed = io.BytesIO()
    (_zip if suffix.endswith("zip") else _tar)(packed, members)
    return packed.getvalue()


def _zip(packed, members):
    with zipfile.ZipFile(packed, "w") as archive:
        for name, member in members.items():
            info = zipfile.ZipInfo()
            info.filename = name  # The constructor would fix it.
            if isinstance(member, Link):
                mode, content = stat.S_IFLNK | 0o777, member.target
            else:
                mode, content = member.mode, member.content
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
            info.external_attr = mode << 16  # Afterwards, or a mode of 0 would be replaced.


def _tar(packed, members):
    with tarfile.open(fileobj=packed, mode="w:gz", encoding="utf-8") as archive:
        for name, member in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(member, Link):
                info.type = tarfile.LNKTYPE if member.hard else tarfile.SYMTYPE
                info.linkname = member.target
                archive.addfile(info)
            else:
                info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
                info.size, info.mode = len(member.content), member.mode
                archive.addfile(info, io.BytesIO(member.content))

"""The loopback server that answers for a pipeline's language models under `--fake-llm`."""

import contextlib
import hashlib
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness.benches.audit.documents import TOKEN

NODE = Path(__file__).with_name("fake_llm_node")
"""It takes each model's place in the pipeline, and asks the server."""


def answer(prompt: str, *, as_json: bool = False) -> Any:
    """The same for the same prompt. It echoes our tokens, and none of a document's own words."""
    digest = hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:12]
    words = " ".join(["Answer", digest, *dict.fromkeys(TOKEN.findall(prompt.lower()))])
    if not as_json:
        return json.dumps(words)  # Some nodes parse it without having asked for JSON.
    # RocketRide's agents and text nodes each look for other keys. Some just list the keys.
    texts = dict.fromkeys((words, "answer", "content", "summary"), words)
    return {**texts, "type": "final", "done": True, "chunks": [{"content": words}]}


@contextlib.contextmanager
def serving() -> Iterator[int]:
    """Gives the port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer(request["prompt"], as_json=request["json"])).encode())

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002
        """It would print each request."""

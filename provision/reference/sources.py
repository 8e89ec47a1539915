"""Where a pipe's documents come from: a client's `send()`, or a folder."""

import binascii
import queue
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .dispatch import Call, Worker
from .node import Components, Instance, describe
from .protocol import Json
from .rocketlib import Entry

Count = Callable[[int, Json | None], None]
"""Told of each finished document: its size, and its error if it had one."""


class Webhook:
    """As in the real engine, a document takes four calls: open, write, close and give back."""

    def __init__(
        self, node: Components, threads: int, workers: Iterator[Worker], count: Count
    ) -> None:
        self._node = node
        self._room = threading.Semaphore(max(1, threads))
        self._workers = workers
        self._count = count
        self._open: dict[int, tuple[Instance, Worker]] = {}

    def answer(self, request: Json) -> Json | None:
        """A failure is answered with nothing, which the real engine passes on as a success."""
        if request["subcommand"] == "open":
            return self._begin(request.get("object") or {}, request.get("mimeType") or "")
        if request.get("pipe_id") not in self._open:
            return None
        if request["subcommand"] == "close":
            return self._finish(*self._open.pop(request["pipe_id"]))
        instance, worker = self._open[request["pipe_id"]]
        worker([lambda: instance.write(binascii.a2b_base64(request["data"]))])
        return None

    def _begin(self, about: Json, mime_type: str) -> Json | None:
        name = about.get("name") or str(uuid.uuid4())
        entry = Entry(name, int(about.get("size", 0)), f"null://Stream/{name}")

        def borrow_and_open() -> Instance:
            instance = self._node.borrow()
            instance.open(entry, mime_type)
            return instance

        self._room.acquire()
        worker = next(self._workers)
        try:
            (instance,) = worker([borrow_and_open])
        except Exception:
            self._room.release()
            raise
        if instance.error:
            self._give_back(instance, worker)
            return None
        self._open[instance.number] = instance, worker
        return {"pipe_id": instance.number}

    def _finish(self, instance: Instance, worker: Worker) -> Json:
        def close() -> Json:
            result = instance.close()
            self._count(instance.entry.size, instance.error)
            return result

        return Json(self._give_back(instance, worker, close)[0])

    def _give_back(self, instance: Instance, worker: Worker, *first: Call) -> list[Any]:
        try:
            return worker([*first, lambda: self._node.give_back(instance)])
        finally:
            self._room.release()


def scan(node: Components, include: list[str], threads: int, count: Count) -> None:
    """The filesys source: `threads` workers, each carrying a file from open to close."""
    threads = threads if 1 <= threads <= 64 else 4
    files: queue.SimpleQueue[Path | None] = queue.SimpleQueue()
    for root in map(Path, include):
        for path in filter(Path.is_file, [root, *sorted(root.rglob("*"))]):
            files.put(path)
    all_started = threading.Barrier(threads)

    def work() -> None:
        # Each takes a file before any begins, so that a quick worker can't leave the rest idle.
        path = files.get()
        all_started.wait()
        while path is not None:
            try:
                _carry(node, path, count)
            except Exception as error:
                count(0, describe(error))
            path = files.get()

    crew = [threading.Thread(target=work) for _ in range(threads)]
    for thread in crew:
        files.put(None)
        thread.start()
    for thread in crew:
        thread.join()


def _carry(node: Components, path: Path, count: Count) -> None:
    data = path.read_bytes()
    instance = node.borrow()
    instance.open(Entry(path.name, len(data), path.absolute().as_uri(), str(path)))
    if not instance.error:
        instance.write(data)
        instance.close()
    count(len(data), instance.error)
    node.give_back(instance)

"""The reference engine as a real process, with the probe node, and SDK clients for it."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from rocketride import RocketRideClient

from provision import host
from provision.child import child
from tests.support import ROOT

KEY = "the-key"
DEADLINE_S = 60


@dataclass(frozen=True)
class Engine:
    process: subprocess.Popen
    port: int


def command(*arguments):
    return [host.python_command()[0], "-m", "provision.reference", *arguments]


def environment(**variables):
    own = {name: value for name, value in os.environ.items() if not name.startswith("ROCKETRIDE_")}
    path = os.pathsep.join([str(ROOT), *sys.path])
    return {**own, **host.python_command()[1], "PYTHONPATH": path, **variables}


@contextlib.contextmanager
def running(folder, dispatch="pool", *, key=KEY, autoterm=True):
    _install_probe(folder / "nodes" / "probe")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [f"--dispatch={dispatch}", *["--autoterm"] * autoterm, "ai/eaas.py"]
    address = ["--host=127.0.0.1", f"--port={port}", "--base_port=20000"]
    env = environment(**{"ROCKETRIDE_APIKEY": key} if key else {})
    log = folder / "engine.log"
    with child(command(*flags, *address), cwd=folder, env=env, log=log) as process:
        wait_until(lambda: b"\n" in log.read_bytes())
        yield Engine(process, port)
    said = log.read_text(encoding="utf-8").splitlines()
    assert said == [f"Listening on 127.0.0.1:{port}"], "the engine had trouble"


def _install_probe(folder):
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("probe_node.py"), folder / "__init__.py")
    shutil.copy(ROOT / "nodes" / "dispatcher" / "__init__.py", folder / "dispatcher.py")
    lanes = {"tags": ["tags"], "text": ["text"]}
    definition = {"protocol": "probe://", "path": "nodes.probe", "lanes": lanes}
    text = f"// The real engine allows comments.\n{json.dumps(definition)}"
    (folder / "services.json").write_text(text, encoding="utf-8")


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


class Client(RocketRideClient):
    """The SDK's client, keeping the events that it gets."""

    def __init__(self, engine, key=KEY):
        self.events = []
        uri = f"ws://127.0.0.1:{engine.port}"
        super().__init__(uri=uri, auth=key, env={}, on_event=self._keep)

    async def _keep(self, event):
        self.events.append(event)

    def bodies(self, kind, task):
        bodies = (event["body"] for event in self.events if event["event"] == kind)
        return [body for body in bodies if body["__id"] == task["id"]]

    def output(self, task):
        return [body["output"] for body in self.bodies("output", task)]

    async def ended(self, task):
        """Wait for the task's `end` event, and return its status."""
        while not any(body["action"] == "end" for body in self.bodies("apaevt_task", task)):
            await asyncio.sleep(0.005)
        return await self.get_task_status(task["token"])


@contextlib.asynccontextmanager
async def watching(engine, key=KEY):
    """A connected client that monitors every task."""
    client = Client(engine, key)
    try:
        await client.connect()
        await client.add_monitor({"token": "*"}, ["task", "summary", "output"])
        yield client
    finally:
        await client.detach()


def play(scene):
    """Run a coroutine under the deadline, and past any proxy that the environment names."""
    with mock.patch.dict(os.environ, no_proxy="127.0.0.1"):
        return asyncio.run(asyncio.wait_for(scene, DEADLINE_S))

"""Replay what was sent to the real engine, and expect its answers from the reference engine."""

import asyncio
import base64
import contextlib
import json
import re

import pytest
from rocketride import AuthenticationException

from tests.support import SHARED, needs_shared
from tests.support.reference import Client, play, running, watching

pytestmark = needs_shared

TRANSCRIPTS = sorted((SHARED / "engine" / "transcripts").glob("*.jsonl"))

# These change from run to run, so only their types are compared.
VOLATILE = {"pid", "tids", "file", "line", "startTime", "endTime", "trace"}

# The deliberate differences. Besides these, there are no flow events, no uvicorn log, and no
# status events that repeat a state.
NO_GAUGES = {
    *("currentObject", "currentSize", "debuggerAttached", "metrics", "notes", "pipeflow"),
    *("rateCount", "rateSize", "tokens", "wordsCount", "wordsSize"),
}
NO_LAG_IN_COUNTS = {
    outcome + unit for outcome in ("total", "completed", "failed") for unit in ("Count", "Size")
}
NO_REWRITING_OF_VALIDATED_CONFIGS = {"config"}
NO_USER_PROFILE = ("userToken", "userId", "capabilities")
NO_RACE_IN_USE = "filesys_hard_exit"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    accepted = next(path for path in TRANSCRIPTS if path.stem == "auth_ok")
    with running(tmp_path_factory.mktemp("bundle"), key=key_of(read(accepted))) as engine:
        yield engine


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def named(name):
    return read(SHARED / "engine" / "transcripts" / f"{name}.jsonl")


def key_of(frames):
    return frames[0]["header"]["arguments"]["auth"]


def exchanges(frames):
    """Each request after the log-in, with its reply if it ever got one."""
    replies = {
        (frame["conn"], frame["header"]["request_seq"]): frame["header"]
        for frame in frames
        if frame["header"]["type"] == "response"
    }
    for frame in frames:
        header = frame["header"]
        if header["type"] == "request" and header["command"] not in ("auth", "deauth"):
            yield frame, replies.get((frame["conn"], header["seq"]))


def comparable(value, without=frozenset()):
    if isinstance(value, list):
        return [comparable(item, without) for item in value]
    if not isinstance(value, dict):
        # A task's id and tokens derive from secrets of the engine that ran it.
        secret = r"\b[tp]k_[0-9a-f]{32}\b|^[0-9a-f]{8}(?=\.)"
        return re.sub(secret, "*", value) if isinstance(value, str) else value
    return {
        key: type(item) if key in VOLATILE else comparable(item, without)
        for key, item in value.items()
        if key not in {"seq", "request_seq", *NO_GAUGES, *without}
    }


def stories(events):
    """For each task, its changes of state and its task events in order, and what its node said."""
    order, said = {}, {}
    for event in events:
        body = event["body"]
        if event["event"] == "apaevt_status_update" and body["state"] not in order.get(
            body["__id"], []
        ):
            order.setdefault(body["__id"], []).append(body["state"])
        elif event["event"] == "apaevt_task":
            order.setdefault(body["__id"], []).append(comparable(body))
        elif event["event"] == "output" and body["output"].startswith("PROBE "):
            line = comparable(json.loads(body["output"].removeprefix("PROBE ")))
            said.setdefault(body["__id"], []).append((body["category"], line))
    return [(steps, sorted(said.get(task, []), key=repr)) for task, steps in order.items()]


class Replay:
    def __init__(self, frames, folder):
        self.frames = frames
        self.folder = folder
        self.tasks = {}
        """Our tasks, by the recorded token."""
        self.unanswered = []
        self.recorded_events = [f["header"] for f in frames if f["header"]["type"] == "event"]

    async def run(self, engine):
        """Return the pairs of replies, ours first, and the events that our monitor got."""
        async with contextlib.AsyncExitStack() as stack:
            key = key_of(self.frames)
            self.watcher = await stack.enter_async_context(watching(engine, key))
            clients = {frame["conn"]: None for frame in self.frames}
            for name in clients:
                clients[name] = Client(engine, key)
                stack.push_async_callback(clients[name].detach)
                await clients[name].connect()
            pairs = [
                (await self._send(clients[frame["conn"]], frame, recorded), recorded)
                for frame, recorded in exchanges(self.frames)
            ]
            for client in clients.values():
                await client.ping()  # Its answer comes after all that was sent before.
            assert not any(request.done() for request in self.unanswered)
            for request in self.unanswered:
                request.cancel()
            return pairs, clients["monitor"].events if "monitor" in clients else []

    async def _send(self, client, frame, recorded):
        command, arguments = frame["header"]["command"], dict(frame["header"].get("arguments", {}))
        if task := self.tasks.get(arguments.get("token")):
            arguments["token"] = task["token"]
        if "payload_b64" in frame:
            arguments["data"] = base64.b64decode(frame["payload_b64"])
        if command == "execute":
            self._lay_out_files(arguments["pipeline"]["components"][0]["config"])
        request = client.request(client.build_request(command, arguments=arguments))
        if recorded is None:
            self.unanswered.append(asyncio.ensure_future(request))
            await self.watcher.ended(task)
            return None
        reply = await request
        if command == "execute" and reply["success"]:
            self.tasks[recorded.get("body", {}).get("token")] = reply["body"]
            if reply["body"]["provider"] == "filesys":
                await self.watcher.ended(reply["body"])
        return reply

    def _lay_out_files(self, source):
        """Give a filesys source the files that the recorded node says it saw."""
        if "include" in source:
            source["include"] = [{"path": str(self.folder)}]
            lines = [line for _, said in stories(self.recorded_events) for _, line in said]
            for line in lines:
                (self.folder / line.get("name", "any")).write_bytes(line.get("data", "").encode())


@pytest.mark.parametrize(
    "name",
    [p.stem for p in TRANSCRIPTS if not p.stem.startswith("auth_")],
)
def test_replies_and_events_are_the_real_engines(engine, tmp_path, name):
    replay = Replay(named(name), tmp_path)
    pairs, events = play(replay.run(engine))

    assert pairs
    for ours, recorded in filter(lambda pair: pair[1], pairs):
        body, without = recorded.get("body", {}), set()
        if recorded["command"] == "rrext_validate":
            without = NO_REWRITING_OF_VALIDATED_CONFIGS
        elif recorded["command"] == "execute" and name == NO_RACE_IN_USE:
            assert (ours["success"], recorded["success"]) == (True, False)
            continue
        elif "state" in body and name.startswith("filesys") and body["state"] < 5:
            continue  # A glimpse of work in progress, which ours has finished by now.
        elif "state" in body and not body["totalCount"]:
            without = NO_LAG_IN_COUNTS
        assert comparable(ours, without) == comparable(recorded, without)
    assert stories(events) == stories(replay.recorded_events)


def test_the_right_key_gets_the_recorded_account(engine):
    frames = named("auth_ok")

    async def scene():
        client = Client(engine, key_of(frames))
        account = await client.connect()
        farewell = await client.request(client.build_request("deauth"))
        await client.detach()
        return account, farewell

    account, farewell = play(scene())
    assert account == {field: frames[1]["header"]["body"][field] for field in NO_USER_PROFILE}
    assert comparable(farewell) == comparable(frames[3]["header"])


def test_the_wrong_key_gets_the_recorded_refusal(engine):
    frames = named("auth_refused")

    async def scene():
        async with watching(engine, key_of(frames)):
            pass

    with pytest.raises(AuthenticationException, match=frames[1]["header"]["message"]):
        play(scene())

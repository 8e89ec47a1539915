# ruff: noqa: N802 (the node contract fixes the names)
"""A node that reports what an engine did with it. It is installed as `nodes/probe/__init__.py`.

Config: `raise_in` and `exit_in` name a step, and `only_for` a document; `sleep_ms`; `lifecycle`
reports the global's steps; `together` holds each document until that many are open; `force`
replaces `asyncio.to_thread`; `run` is code for `open`; `emit_text` writes to the text lane.
"""

import json
import os
import sys
import threading
import time
import types

from rocketlib import TAG_ID, IGlobalBase, IInstanceBase, IJson


def report(**fields):
    sys.stderr.write(f"PROBE {json.dumps({**fields, 'pid': os.getpid()})}\n")


def step(config, name, document=None):
    if config.get("only_for", document) != document:
        return
    if config.get("raise_in") == name:
        raise RuntimeError(f"probe failure in {name}")
    if config.get("exit_in") == name:
        report(at="exiting")
        os._exit(134)


class IGlobal(IGlobalBase):
    def beginGlobal(self):
        self.config = IJson.toDict(self.glb.connConfig)
        self.meeting = threading.Barrier(self.config.get("together", 1))
        if self.config.get("lifecycle"):
            report(at="beginGlobal")
        if "force" in self.config:
            from nodes.probe import dispatcher

            forcing = dispatcher.IGlobal()
            forcing.glb = types.SimpleNamespace(connConfig={"dispatch": self.config["force"]})
            forcing.beginGlobal()
        step(self.config, "beginGlobal")

    def endGlobal(self):
        if self.config.get("lifecycle"):
            report(at="endGlobal")


class IInstance(IInstanceBase):
    def open(self, obj):
        config = self.IGlobal.config
        self.seen = {"name": obj.name, "data": "", "size": obj.size, "tids": {}}
        self.tags = []
        self._step("open")
        self.IGlobal.meeting.wait(30)
        time.sleep(config.get("sleep_ms", 0) / 1000)
        exec(config.get("run", ""), {**globals(), "node": self, "reply": obj.response})

    def writeTag(self, tag):
        self.tags.append(tag.tagId.name)
        if tag.tagId == TAG_ID.SDAT:
            self.seen["data"] += tag.asBytes[len(tag) - tag.size :].decode("latin-1")
            self._step("write")

    def writeText(self, text):
        self.seen["text"] = text
        self.preventDefault()

    def closing(self):
        if self.IGlobal.config.get("emit_text"):
            self.instance.writeText(f"from probe: {self.seen['name']}")

    def close(self):
        self._step("close")
        report(**self.seen)
        self.instance.currentObject.response["probe"] = {**self.seen, "pid": os.getpid()}

    def _step(self, name):
        self.seen["tids"][name] = threading.get_ident()
        step(self.IGlobal.config, name, self.seen["name"])

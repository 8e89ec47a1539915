"""The engine's node contract, wrapped around `Work`."""

import json
import os
from pathlib import Path
from typing import Any

from rocketlib import IGlobalBase, IInstanceBase, IJson

from .work import Params, Work

# The engine fills these into every component's config, whatever its author wrote.
_ENGINE_KEYS = {"type", "name", "parameters"}


class IGlobal(IGlobalBase):
    def beginGlobal(self) -> None:
        config = IJson.toDict(self.glb.connConfig) or {}
        if config.keys() <= _ENGINE_KEYS and (path := os.environ.get("ROCKETRIDE_BENCH_PARAMS")):
            config = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        self.work = Work(Params.read(config))


class IInstance(IInstanceBase):
    def open(self, obj: Any) -> None:
        work: Work = self.IGlobal.work
        work.process(str(obj.name))
        work.report_state()

    def close(self) -> None:
        # The receipt tells a document that the engine dropped from a marker that is late.
        self.instance.currentObject.response["workload"] = {"pid": os.getpid()}

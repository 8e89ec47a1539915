"""The cost bench's node. It may use the standard library and `rocketlib` only."""

import os
from typing import Any

from rocketlib import IGlobalBase, IInstanceBase, IJson

from .work import Work, load, path_of


class IGlobal(IGlobalBase):  # type: ignore[misc]
    def beginGlobal(self) -> None:  # noqa: N802
        config = IJson.toDict(self.glb.connConfig)
        if forced := os.environ.get("ROCKETRIDE_FORCE_DISPATCH"):
            # The report labels this engine's dispatch as forced, so force it as `workload` does.
            file = path_of(config["dispatch_file"])
            load(file, file.read_bytes()).force(forced)
        self.work = Work(config)


class IInstance(IInstanceBase):  # type: ignore[misc]
    def open(self, obj: Any) -> None:
        self._marker = self.IGlobal.work.process(str(obj.name))

    def close(self) -> None:
        self.instance.currentObject.response["marker"] = self._marker

"""The cost bench's node. It may use the standard library and `rocketlib` only."""

from typing import Any

from rocketlib import IGlobalBase, IInstanceBase, IJson

from .work import Work


class IGlobal(IGlobalBase):  # type: ignore[misc]
    def beginGlobal(self) -> None:  # noqa: N802
        self.work = Work(IJson.toDict(self.glb.connConfig))


class IInstance(IInstanceBase):  # type: ignore[misc]
    def open(self, obj: Any) -> None:
        self._marker = self.IGlobal.work.process(str(obj.name))

    def close(self) -> None:
        self.instance.currentObject.response["marker"] = self._marker

"""The node that follows each of the engine's native components, so that its output is recorded."""

from rocketlib import IInstanceBase


class IInstance(IInstanceBase):  # type: ignore[misc]
    def close(self) -> None:
        """An audit counts a node that defines no hook as one that never ran."""

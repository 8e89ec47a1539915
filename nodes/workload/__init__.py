"""The node that runs inside an engine. It may use the standard library and `rocketlib` only."""

from .node import IGlobal, IInstance

__all__ = ["IGlobal", "IInstance"]

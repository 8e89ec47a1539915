"""Imports a module that exists nowhere."""

from rocketlib import IInstanceBase

FAILS = ["node-runs"]

__import__("no_such_module")


class IInstance(IInstanceBase): ...

"""Calls of the real SDK, each with a deadline, and the kinds of fault that they can end in."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from harness.errors import Fault, FaultKind

if TYPE_CHECKING:
    from rocketride import RocketRideClient

_T = TypeVar("_T")


class Refused(Fault):
    """The engine answered with an error, its own or a task's."""


async def call(
    doing: str,
    request: Awaitable[_T],
    deadline_s: float | None,
    client: "RocketRideClient | None" = None,
) -> _T:
    """The SDK raises all kinds of error for a lost socket, so `client` is asked if that is why."""
    from rocketride.core.exceptions import PipeException

    try:
        async with asyncio.timeout(deadline_s):  # Python 3.11's `wait_for` can lose a Ctrl-C.
            return await request
    except TimeoutError as error:
        raise no_answer(doing, deadline_s) from error
    except Exception as error:
        # A `PipeException` holds the engine's answer, which stands even if it has died since.
        is_cut_off = client and not client.is_connected() and not isinstance(error, PipeException)
        if is_cut_off or isinstance(error, ConnectionError):
            raise connection_lost(doing) from error
        said = str(error).strip().partition("\n")[0]
        kind = Refused if isinstance(error, RuntimeError | PipeException) else Fault
        raise kind(f"{doing}: {type(error).__name__}: {said}") from error


def no_answer(doing: str, deadline_s: float | None = None) -> Fault:
    limit = f"within {deadline_s:g} s" if deadline_s else "in time"
    return Fault(f"{doing}: the engine did not answer {limit}", FaultKind.ENGINE_SILENT)


def connection_lost(doing: str) -> Fault:
    return Fault(f"{doing}: the connection to the engine was lost", FaultKind.ENGINE_GONE)


async def together(steps: Iterable[Coroutine[Any, Any, _T]]) -> list[_T]:
    """Run all at once. The first fault cancels the rest."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(step) for step in steps]
    except* Fault as faults:
        raise faults.exceptions[0] from None
    return [task.result() for task in tasks]

"""Import large libraries sooner."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """An import makes many objects and no garbage, so the collector only slows it down."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Nor need any later collection look at them, in a timed window least of all.
        gc.enable()

"""Standard input as a lifeline: a process exits when its parent's end of it closes."""

import os
import threading
from collections.abc import Callable


def hold(on_line: Callable[[bytes], object] = lambda line: None) -> None:
    """Pass each line of stdin to `on_line` from a thread, and exit at once after the last."""
    # On Windows a blocked read stalls whatever else touches that handle, even a DLL being loaded.
    private = os.dup(0)
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)

    def read() -> None:
        try:
            with os.fdopen(private, "rb") as lines:
                for line in lines:
                    on_line(line)
        finally:
            os._exit(0)

    threading.Thread(target=read, name="lifeline", daemon=True).start()

"""How to fix each kind of failure, in two lines."""

import re

from harness.benches.audit.record import Raised

Fix = tuple[str, str]

CONNECTION: Fix = (
    "Open the connection inside the hook that uses it, or look it up in a threading.local() there.",
    "Or share one that was made with check_same_thread=False, and hold a lock around each use.",
)
LOCK: Fix = (
    "Take and release a lock within one hook, in a `with` block. Never hold it until a later hook.",
    "That hook may run on another thread, or find all threads waiting for the lock.",
)
EVENT_LOOP: Fix = (
    "Call asyncio.run() inside the hook. A loop belongs to one thread and runs one call at a time.",
    "Or run one loop on a thread of your own, and use asyncio.run_coroutine_threadsafe().",
)
THREAD_BOUND: Fix = (
    "Keep a document's state on the IInstance (`self`), not in threading.local() or by thread id.",
    "Make and use a thread-bound handle within one hook: the next may run on another thread.",
)
SHARED: Fix = (
    "Keep a document's state on the IInstance (`self`), and set it in open().",
    "IGlobal, class attributes, globals and files are shared: lock each use of what must be there.",
)
NEVER_RESET: Fix = (
    "Reset all per-document state in open(): the engine reuses an IInstance for later documents.",
    "If the node remembers on purpose, waive this claim with --remembers.",
)
START: Fix = (
    "Make the package import and export IInstance, and make beginGlobal() succeed.",
    "List other packages in requirements.txt, and give any settings with --config.",
)
HANG: Fix = (
    "Give each wait in that hook a timeout, and release what an earlier document took.",
    "If the node is only slow, raise `timeout` in its `test` block.",
)
EXIT: Fix = (
    "Raise an exception instead of exiting: an exit ends the pipe with all of its documents.",
    "If nothing calls exit, a native library crashed. Use it from one thread of your own.",
)
CASE: Fix = (
    "Fix the node or the case: this fails with one document at a time on one thread.",
    "If the node needs other input or settings, add a `test` block, or give --sample or --config.",
)

_BY_MESSAGE = {
    r"SQLite objects created in a thread": CONNECTION,
    r"un-?acquired lock|unlocked lock": LOCK,
    r"event loop|different loop": EVENT_LOOP,
}


def is_of_threads(error: Raised) -> bool:
    """Not an event loop's, since catching those is the usual way to find or make one."""
    return for_error(error, CASE) in (CONNECTION, LOCK)


def for_error(error: Raised, otherwise: Fix) -> Fix:
    for pattern, fix in _BY_MESSAGE.items():
        if re.search(pattern, error.message, re.IGNORECASE):
            return fix
    return otherwise

"""data-isolation in LangChain: the engine side's own operation, and the published counter."""

import contextlib
import threading

from langchain_core.runnables import RunnableLambda

from harness.benches.chains.concurrent import Params, timed
from harness.drive.workload import new_work


def accumulate(params: Params, docs: list[str], threads: int) -> Params:
    work = new_work(params)
    chain = RunnableLambda(work.process)
    metrics = timed(lambda: chain.batch(docs, {"max_concurrency": threads}))
    work.report_state()
    return metrics


def count(docs: list[str], threads: int, gap: int, locked: bool) -> Params:
    shared, items = {"count": 0}, []
    guard = threading.Lock() if locked else contextlib.nullcontext()

    def update(name: str) -> bool:
        with guard:
            before = shared["count"]
            for _ in range(gap):
                pass
            shared["count"] = before + 1
        items.append(name)
        return True

    chain = RunnableLambda(update)
    metrics = timed(lambda: chain.batch(docs, {"max_concurrency": threads}))
    return {**metrics, "observed_counter": shared["count"], "items_len": len(items)}

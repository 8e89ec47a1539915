"""concurrent-processing in LangChain: the fair experiment, and the three published idioms."""

import asyncio
import itertools
import threading

from langchain_core.runnables import RunnableConfig, RunnableLambda

from harness.drive.workload import Params, new_work, timed


def pool(params: Params, docs: list[str], warm_ups: list[str], databases: list[str]) -> Params:
    """As the engine's side: M at once, a database file for each, and a warm-up first."""
    files, lane = itertools.cycle(databases), threading.local()

    def database() -> str:
        if not hasattr(lane, "file"):
            lane.file = next(files)
        return str(lane.file)

    chain = RunnableLambda(new_work(params, database).process)
    config = RunnableConfig(max_concurrency=len(databases))
    chain.batch(warm_ups, config)
    return timed(lambda: chain.batch(docs, config))


def batch_shared(params: Params, docs: list[str]) -> Params:
    work = new_work(params)
    with work.connections.borrow():  # Opened on the main thread, as at the top of a script.
        chain = RunnableLambda(work.process)
    return timed(lambda: chain.batch(docs, {"max_concurrency": len(docs)}))


def abatch_blocking(params: Params, docs: list[str]) -> Params:
    work = new_work(params)

    async def process(name: str) -> bool:
        return work.process(name)

    chain: RunnableLambda[str, bool] = RunnableLambda(process)
    return timed(lambda: asyncio.run(chain.abatch(docs, {"max_concurrency": len(docs)})))


def seq(params: Params, docs: list[str]) -> Params:
    chain = RunnableLambda(new_work(params).process)
    return timed(lambda: [chain.invoke(name) for name in docs])

"""fault-isolation in LangChain: a healthy run, then the same crash as on the engine's side."""

import functools
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from langchain_core.runnables import RunnableLambda

from harness.benches.chains.concurrent import Params
from harness.drive.workload import new_work, process_alone


def in_process(params: Params, docs: list[str]) -> Params:
    return _healthy_then_crash(new_work(params).process, docs)


def on_process_pool(params: Params, docs: list[str]) -> Params:
    process = functools.partial(process_alone, params)
    with ProcessPoolExecutor(len(docs), multiprocessing.get_context("spawn")) as workers:
        return _healthy_then_crash(lambda name: workers.submit(process, name).result(), docs)


def _healthy_then_crash(process: Callable[[str], bool], docs: list[str]) -> Params:
    chain = RunnableLambda(process)
    chain.batch([f"healthy-{name}" for name in docs], {"max_concurrency": len(docs)})
    outcomes = chain.batch(docs, {"max_concurrency": len(docs)}, return_exceptions=True)
    errors = [type(outcome).__name__ for outcome in outcomes if isinstance(outcome, Exception)]
    return {"completed": outcomes.count(True), "error_type": errors[0] if errors else None}

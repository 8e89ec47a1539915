"""LangChain's experiments as they would go if the published claims about it were false."""

import multiprocessing
import sqlite3
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from harness.benches import fault_isolation
from harness.benches.concurrent_processing import chains
from harness.drive.workload import new_work, process_alone, timed

seq = chains.seq


def batch_shared(params, docs):
    """The connection may cross threads."""
    connect = sqlite3.connect
    sqlite3.connect = lambda path: connect(path, check_same_thread=False)
    return chains.batch_shared(params, docs)


def abatch_blocking(params, docs):
    """The blocking call goes to threads."""
    work = new_work({**params, "conn": "per_call"})
    with ThreadPoolExecutor(len(docs)) as threads:
        return timed(lambda: list(threads.map(work.process, docs)))


def in_process(params, docs):
    """Each document gets a process of its own."""

    def isolated(name):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            return worker.submit(process_alone, params, name).result()

    return fault_isolation._healthy_then_crash(isolated, docs)

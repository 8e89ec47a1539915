"""A stand-in bundle that runs its script, as a real engine does, and has a resource sampler.

No test may depend on a real stall, so each of its delays is a fixed wait.
"""

from pathlib import Path

import websockets

from provision import node_folder
from tests.support import ROOT
from tests.support.bundles import write_executable

_EXECUTABLE = """\
import os, runpy, sys
os.chdir(os.path.dirname(os.path.abspath(sys.argv[0])))
sys.path[:0] = [os.getcwd(), *{path!a}]
if "--version" in sys.argv:
    sys.exit(print("Version: 9.9.9.1 hash: 0a1b2c3d stamp: today"))
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
_SAMPLER = """\
class TaskMetrics:
    memory_mb = 0

    def {method}(self):
        self.memory_mb = 100
"""
_SERVER = """\
import asyncio, json, os, sys
from ai.modules.task.task_metrics import TaskMetrics
from provision.reference import __main__ as program
from provision.reference.server import Server

def sampled():
    metrics = TaskMetrics()
    metrics.{method}()
    return metrics.memory_mb

async def wait():
    await asyncio.sleep({sampler_s} * bool(sampled()) + {other_s})

async def ping(self, client, arguments):
    await wait()
    return {{"pong": True}}

async def process(self, client, arguments, original=Server.process):
    if arguments["subcommand"] == "open" and arguments["object"]["name"].startswith("doc"):
        await wait()
    return await original(self, client, arguments)

async def status(self, client, arguments, original=Server.status):
    found = await original(self, client, arguments)
    return {{**found, "metrics": {{"peak_cpu_memory_mb": sampled()}}}}

Server.ping, Server.process, Server.status = ping, process, status
with open("starts.jsonl", "a", encoding="utf-8") as file:
    print(json.dumps({{"sampler": bool(sampled()), "env": dict(os.environ)}}), file=file)
version = {{"version": "9.9.9.1", "hash": "0a1b2c3d", "stamp": "today"}}
program.run(program.parse(sys.argv[1:]), version)
"""


def make_sampling_bundle(folder, *, sampler_s=0, other_s=0, method="_sample_cpu_memory"):
    """A ping and a document each wait `other_s`, and `sampler_s` more while the sampler is on.

    Each start adds a line to `starts.jsonl`.
    """
    files = {
        "ai/eaas.py": _SERVER.format(method=method, sampler_s=sampler_s, other_s=other_s),
        "ai/modules/task/task_metrics.py": _SAMPLER.format(method=method),
        "nodes/__init__.py": "",
    }
    node_folder.write({name: text.encode() for name, text in files.items()}, folder)
    path = [str(ROOT), str(Path(websockets.__file__).parents[1])]
    write_executable(folder, _EXECUTABLE.format(path=path))
    return folder

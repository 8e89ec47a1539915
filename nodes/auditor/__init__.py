"""The node that stands in a pipeline for the node under audit, which is never installed.

It may use the standard library and `rocketlib` only. It talks to the harness through a folder,
so that nothing that the audited node prints can delay or garble the record:

    plan.json       what to load, written before the pipe starts
    code/           a copy of the node, under its own package name
    step.json       the thread for each document of the next engine call
    events.jsonl    each hook's start and end
    output.txt      the start of what the node printed
    stop            once it exists, the pipe says where its hooks are, and exits
"""

from .node import IGlobal, IInstance

__all__ = ["IGlobal", "IInstance"]

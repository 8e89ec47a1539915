"""The node that stands in a pipeline for each component under audit, which is never installed.

It may use the standard library and `rocketlib` only. It talks to the harness through a folder,
so that nothing that the audited node prints can delay or garble the record:

    orders.json      the history and group of documents that come next, and their threads
    events-N.jsonl   each hook's start, output and end, in history N
    output.txt       the start of what the node printed
    stop             once it exists, the pipe says where its hooks are, and exits
"""

from .node import IGlobal, IInstance

__all__ = ["IGlobal", "IInstance"]

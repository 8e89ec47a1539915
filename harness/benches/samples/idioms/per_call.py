"""Store each named document with `.batch`, on a connection of its own. Model-written."""

import sqlite3
import sys
import time
from contextlib import closing

from langchain_core.runnables import RunnableLambda

with closing(sqlite3.connect("docs.db")) as setup:
    setup.execute("CREATE TABLE docs (name TEXT)")


def store(name: str) -> None:
    with closing(sqlite3.connect("docs.db")) as db:
        db.execute("INSERT INTO docs VALUES (?)", (name,))
        db.execute("SELECT count(*) FROM docs").fetchone()
        db.commit()
    time.sleep(0.1)


RunnableLambda(store).batch(sys.argv[1:], {"max_concurrency": 16})

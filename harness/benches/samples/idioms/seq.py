"""Store each named document in a loop, on one connection. Model-written."""

import sqlite3
import sys
import time

from langchain_core.runnables import RunnableLambda

db = sqlite3.connect("docs.db")
db.execute("CREATE TABLE docs (name TEXT)")


def store(name: str) -> None:
    db.execute("INSERT INTO docs VALUES (?)", (name,))
    db.execute("SELECT count(*) FROM docs").fetchone()
    db.commit()
    time.sleep(0.1)


chain = RunnableLambda(store)
for name in sys.argv[1:]:
    chain.invoke(name)

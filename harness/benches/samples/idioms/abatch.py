"""Store each named document with `.abatch`, on one connection. Model-written."""

import asyncio
import sqlite3
import sys
import time

from langchain_core.runnables import RunnableLambda

db = sqlite3.connect("docs.db")
db.execute("CREATE TABLE docs (name TEXT)")


async def store(name: str) -> None:
    db.execute("INSERT INTO docs VALUES (?)", (name,))
    db.execute("SELECT count(*) FROM docs").fetchone()
    db.commit()
    time.sleep(0.1)


chain: RunnableLambda[str, None] = RunnableLambda(store)
asyncio.run(chain.abatch(sys.argv[1:], {"max_concurrency": 16}))

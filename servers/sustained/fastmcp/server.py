"""A FastMCP server with an asynchronous tool, a tool that blocks the event loop, and a cached SQLite query."""

import asyncio
import os
import sqlite3
import time
from functools import lru_cache

from fastmcp import FastMCP

server = FastMCP("sustained")
database = sqlite3.connect(":memory:", check_same_thread=False)
database.execute("create table items (name text)")
database.executemany("insert into items values (?)", ((f"item-{index}",) for index in range(100_000)))


@lru_cache(maxsize=None)
def count_matches(query: str) -> int:
    return database.execute("select count(*) from items where name like ?", (f"%{query}%",)).fetchone()[0]


@server.tool
async def fetch(url: str) -> str:
    await asyncio.sleep(0.05)
    return f"fetched {url}"


@server.tool
async def render(page: str) -> str:
    time.sleep(0.08)
    return f"rendered {page}"


@server.tool
async def lookup(query: str) -> int:
    return count_matches(query)


server.run(transport="http", host="127.0.0.1", port=int(os.environ["PORT"]), log_level="warning", show_banner=False)

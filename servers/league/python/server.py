import asyncio
import os

from mcp.server.fastmcp import FastMCP

server = FastMCP("league", host="127.0.0.1", port=int(os.environ["PORT"]), log_level="WARNING")


@server.tool(structured_output=False)
def add(a: int, b: int) -> str:
    return str(a + b)


@server.tool(structured_output=False)
async def lookup(key: str) -> str:
    await asyncio.sleep(0.01)
    return key.ljust(1000, ".")


server.run("streamable-http")

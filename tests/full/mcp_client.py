"""Orders one job twice with the official client, waits for it, and prints what it saw."""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url, token, mode):
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            order = {
                "path": "/v1/video-router/generate",
                "body": {"model": "video-1.0", "prompt": f"A kite, from Python in {mode} mode"},
                "max_spend_usd": 1.0,
            }
            first = await client.call_tool("generate", order)
            again = await client.call_tool("generate", order)
            job_id = first.structured_content["job_id"]
            waited = await client.call_tool("jobs_wait", {"job_ids": [job_id]})
            refused = await client.call_tool("generate", {**order, "force": True})
            seen = {
                "revision": client.protocol_version,
                "tools": [tool.name for tool in (await client.list_tools()).tools],
                "first": first.structured_content,
                "again": again.structured_content,
                "waited": waited.structured_content,
                "refused": refused.is_error and refused.content[0].text,
            }
            print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))

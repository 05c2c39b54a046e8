"""The floor: a bare loop on aiohttp and msgspec, with no retries, checks or events.

A stored turn reads the whole history, and commits each message on the event loop, as durably as Cuecard does.
"""

import aiohttp
from msgspec.json import decode, encode

from benchmarks import work
from benchmarks.job import Runtime


async def build(job, db, tools):
    headers = {"content-type": "application/json", "authorization": "Bearer mock"}
    session = aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)
    await job.stack.enter_async_context(session)
    schemas, functions = work.schemas(), {tool.__name__: tool for tool in tools}
    system = {"role": "system", "content": work.SYSTEM}
    if db:
        import sqlite3

        store = sqlite3.connect(db, isolation_level=None)
        job.stack.callback(store.close)
        store.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (body BLOB)")

    def post(messages, **fields):
        body = encode({"model": "mock", "messages": messages, "tools": schemas, **fields})
        return session.post(f"{job.url}/chat/completions", data=body)

    def append(messages, message):
        messages.append(message)
        if db:
            store.execute("INSERT INTO log VALUES (?)", (encode(message),))

    async def run(prompt):
        messages = [system]
        if db:
            messages += [decode(body) for (body,) in store.execute("SELECT body FROM log ORDER BY rowid")]
        append(messages, {"role": "user", "content": prompt})
        while True:
            async with post(messages) as response:
                append(messages, message := decode(await response.read())["choices"][0]["message"])
            if not message.get("tool_calls"):
                return message["content"]
            for call in message["tool_calls"]:
                result = await functions[call["function"]["name"]](**decode(call["function"]["arguments"]))
                append(messages, {"role": "tool", "tool_call_id": call["id"], "content": result})

    async def stream(prompt):
        rest = b""
        async with post([system, {"role": "user", "content": prompt}], stream=True) as response:
            async for data in response.content.iter_any():
                *events, rest = (rest + data).split(b"\n\n")
                for event in events:
                    if event != b"data: [DONE]" and (choices := decode(event[6:])["choices"]):
                        yield choices[0]["delta"].get("content")

    return Runtime(run, stream)

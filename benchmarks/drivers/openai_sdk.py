"""A loop written by hand on the official SDK, which every peer builds on. It is a reference, not a runtime."""

import json

from openai import AsyncOpenAI

from benchmarks import work
from benchmarks.job import Runtime


async def build(job, db, tools):
    client = await job.stack.enter_async_context(AsyncOpenAI(base_url=job.url, api_key="mock"))
    create, schemas, functions = client.chat.completions.create, work.schemas(), {one.__name__: one for one in tools}

    def opening(prompt):
        return [{"role": "system", "content": work.SYSTEM}, {"role": "user", "content": prompt}]

    async def run(prompt):
        messages = opening(prompt)
        while (message := (await create(model="mock", messages=messages, tools=schemas)).choices[0].message).tool_calls:
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = await functions[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return message.content

    async def stream(prompt):
        async for chunk in await create(model="mock", messages=opening(prompt), tools=schemas, stream=True):
            if chunk.choices:
                yield chunk.choices[0].delta.content

    return Runtime(run, stream)

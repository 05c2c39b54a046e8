"""Cuecard's Python agent, with its default settings. It holds one conversation, so making one is part of each run.

Variants: `plain` tools, `blocking` calls with plain tools, and the `messages` and `responses` wire formats.
"""

from benchmarks.job import Runtime
from benchmarks.work import SYSTEM
from cuecard import Agent, Client, ToolRegistry


async def build(job, db, tools):
    api = job.variant if job.variant in ("messages", "responses") else None
    client, registry = Client(job.url, api_key="mock", api=api), ToolRegistry()
    for tool in tools:
        registry.tool(tool)

    def agent():
        return Agent(client, registry, SYSTEM, "mock", store=db, conversation_id=db and "stored")

    async def run(prompt):
        return (agent().trigger(prompt, 1000) if job.blocking else await agent().trigger_async(prompt, 1000)).content

    async def stream(prompt):
        if job.blocking:
            for event in agent().stream(prompt):
                if event.type == "text":
                    yield event.text
        else:
            async for event in agent().stream_async(prompt):
                if event.type == "text":
                    yield event.text

    return Runtime(run, stream)

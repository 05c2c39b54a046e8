"""Strands, with one shared client and no window on the history. It streams every request.

An agent holds one conversation, so making one is part of each run.
"""

from openai import AsyncOpenAI
from strands import Agent, tool
from strands.agent.conversation_manager import NullConversationManager
from strands.models.openai import OpenAIModel

from benchmarks.job import Runtime
from benchmarks.work import SYSTEM


async def build(job, db, tools):
    client = await job.stack.enter_async_context(AsyncOpenAI(base_url=job.url, api_key="mock"))
    shared = {"model": OpenAIModel(client=client, model_id="mock"), "tools": list(map(tool, tools))}

    def agent():
        manager = NullConversationManager()
        return Agent(**shared, system_prompt=SYSTEM, callback_handler=None, conversation_manager=manager)

    async def run(prompt):
        return str(await agent().invoke_async(prompt)).strip()

    async def stream(prompt):
        async for event in agent().stream_async(prompt):
            yield event.get("data")

    return Runtime(run, stream)

"""Pydantic AI on Chat Completions, without instrumentation."""

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import UsageLimits

from benchmarks.job import Runtime
from benchmarks.work import SYSTEM


async def build(job, db, tools):
    Agent.instrument_all(False)
    model = OpenAIChatModel("mock", provider=OpenAIProvider(base_url=job.url, api_key="mock"))
    agent, limits = Agent(model, instructions=SYSTEM, tools=tools), UsageLimits(request_limit=None)

    async def run(prompt):
        return (await agent.run(prompt, usage_limits=limits)).output

    async def stream(prompt):
        async with agent.run_stream(prompt) as result:
            async for text in result.stream_text(delta=True, debounce_by=None):
                yield text

    return Runtime(run, stream)

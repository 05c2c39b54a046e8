"""The OpenAI Agents SDK on Chat Completions, without tracing, stored by `SQLiteSession`."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from benchmarks.job import Runtime
from benchmarks.work import SYSTEM


async def build(job, db, tools):
    set_tracing_disabled(True)
    client = await job.stack.enter_async_context(AsyncOpenAI(base_url=job.url, api_key="mock"))
    model = OpenAIChatCompletionsModel("mock", client)
    agent = Agent(name="bench", instructions=SYSTEM, model=model, tools=list(map(function_tool, tools)))
    session = None
    if db:
        session = SQLiteSession("stored", db)
        job.stack.callback(session.close)

    async def run(prompt):
        return (await Runner.run(agent, prompt, max_turns=10_000, session=session)).final_output

    async def stream(prompt):
        async for event in Runner.run_streamed(agent, prompt).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta

    return Runtime(run, stream)

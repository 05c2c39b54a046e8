"""Agno. A stored conversation sends its whole history, as the others do. The `blocking` variant calls `run`."""

from itertools import count

from agno.agent import Agent
from agno.models.openai import OpenAIChat

from benchmarks.job import Runtime
from benchmarks.work import SYSTEM


async def build(job, db, tools):
    storage, serial = {}, count()
    if db:
        from agno.db.sqlite import SqliteDb

        storage = {"db": SqliteDb(db_file=db), "add_history_to_context": True, "num_history_runs": 100_000}
    model = OpenAIChat(id="mock", base_url=job.url, api_key="mock")
    agent = Agent(model=model, tools=tools, instructions=SYSTEM, telemetry=False, **storage)

    async def run(prompt):
        id = "stored" if db else str(next(serial))
        return (agent.run(prompt, session_id=id) if job.blocking else await agent.arun(prompt, session_id=id)).content

    async def stream(prompt):
        if job.blocking:
            for event in agent.run(prompt, stream=True, session_id=str(next(serial))):
                if event.event == "RunContent":
                    yield event.content
        else:
            async for event in agent.arun(prompt, stream=True, session_id=str(next(serial))):
                if event.event == "RunContent":
                    yield event.content

    return Runtime(run, stream)

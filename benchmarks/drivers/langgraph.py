"""LangChain's `create_agent` on LangGraph, stored by its SQLite checkpointer at the default durability."""

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.types import Command, interrupt

from benchmarks.job import Runtime
from benchmarks.work import QUESTIONS, SYSTEM


async def _agent(job, db, tools):
    saver = None
    if db:
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        saver = await job.stack.enter_async_context(AsyncSqliteSaver.from_conn_string(db))
    model = ChatOpenAI(model="mock", base_url=job.url, api_key="mock", use_responses_api=False)
    tools = [tool(function, parse_docstring=True) for function in tools]
    return create_agent(model, tools, system_prompt=SYSTEM, checkpointer=saver)


async def build(job, db, tools):
    agent, config = await _agent(job, db, tools), {"configurable": {"thread_id": "stored"}} if db else {}

    async def run(prompt):
        return (await agent.ainvoke({"messages": [("user", prompt)]}, config))["messages"][-1].content

    async def stream(prompt):
        async for message, _ in agent.astream({"messages": [("user", prompt)]}, stream_mode="messages"):
            yield message.content

    return Runtime(run, stream)


async def refunding(job):
    async def refund() -> str:
        """Refund an order."""
        return "\n".join(f"{question} {interrupt(question)}" for question in QUESTIONS)

    agent = await _agent(job, job.db, [refund])

    async def say(id, text):
        # A real program would read the checkpoint to learn whether a question is open. This one is spared that.
        input = {"messages": [("user", text)]} if text.startswith("rounds") else Command(resume=text)
        state = await agent.ainvoke(input, {"configurable": {"thread_id": id}})
        return state["__interrupt__"][0].value if "__interrupt__" in state else state["messages"][-1].content

    return say


def server(job):
    return job.command("langgraph_server.serve")

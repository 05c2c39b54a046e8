"""Right and wrong uses of the Python API, for mypy, which reads this file and never runs it.

Each wrong use is marked with the error that it must cause. Strict mypy reports a mark that is not needed.
"""

# pyright: strict, reportUnnecessaryTypeIgnoreComment=error

from dataclasses import dataclass
from typing import assert_type

from cuecard import Agent, Context, Middleware, ToolRegistry, UsageLimits


@dataclass
class Order:
    count: int


@dataclass
class Complaint:
    about: str


tools = ToolRegistry()


@tools.tool(approval=lambda args: args.amount > 100, idempotent=True, timeout=5)
def refund(context: Context[Order], amount: int) -> str:
    assert_type(context.value, Order)
    assert_type(context.user_id, str | None)
    return str(amount)


class Shouting(Middleware):
    async def check_text(self, text: str) -> str:
        return text.upper()


async def right(agent: Agent) -> None:
    assert_type(refund(Context(Order(1)), 5), str)
    assert_type(agent.trigger("Hi").content, str)
    assert_type(agent.trigger("Hi", output=str).output, str)
    assert_type(agent.trigger("Hi", output=list[Order]).output, list[Order])
    assert_type(agent.trigger("Hi", output=Order | None).output, Order | None)
    assert_type((await agent.trigger_async("Hi", output=Order | Complaint, id="m1")).output, Order | Complaint)
    assert_type(agent.resume(output=Order).output, Order)
    assert_type(agent.pending[0].id, str)
    assert_type(agent.usage.total_tokens, int)
    assert_type(agent.stop_reason == "approval", bool)
    async for event in agent.stream_async("Hi"):
        if event.type == "approval":
            await agent.approve_async(event.id)
        elif event.type == "done":
            assert_type(event.message.content, str)
            assert_type(event.usage.prompt_tokens, int)
    tools.tool(agent.as_tool("ask", "Ask the expert."), approval=True)
    Agent(
        "openai:gpt-5-mini",
        tools=[refund, agent.as_tool("ask", "Ask the expert.")],
        limits=UsageLimits(requests=5),
        middleware=[Shouting()],
        handoffs={"billing": agent},
    )


def wrong(agent: Agent) -> None:
    print(agent.trigger("Hi").contnet)  # type: ignore[attr-defined]
    print(agent.trigger("Hi", output=Order | None).output.count)  # type: ignore[union-attr]
    print(agent.pending[0].nmae)  # type: ignore[attr-defined]
    print(agent.usage.tokens)  # type: ignore[attr-defined]
    print(agent.stop_reason == "aproval")  # type: ignore[comparison-overlap]
    tools.tool(aproval=True)  # type: ignore[call-overload]
    tools.tool(refund, timeout="5")  # type: ignore[call-overload]
    tools.add("a", "A", {}, print, idempotant=True)  # type: ignore[call-arg]
    UsageLimits(request=5)  # type: ignore[call-arg]
    Agent(None, middleware=[Shouting])  # type: ignore[list-item]
    Agent(None, handoffs={"billing": "billing"})  # type: ignore[dict-item]
    for event in agent.stream("Hi"):
        print(event.text)  # type: ignore[union-attr]
        if event.type == "done":
            print(event.stop_reason == "limited")  # type: ignore[comparison-overlap]

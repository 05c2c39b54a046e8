"""Callers that leave in the middle of a turn, and blocking calls that meet one."""

import asyncio
import threading
from contextlib import aclosing

import anyio
import pytest

from cuecard import Agent, ToolRegistry
from cuecard.errors import UsageError
from cuecard.events import Text
from cuecard.testing import ScriptedModel, call


@pytest.fixture
def stored(tmp_path):
    return {"store": tmp_path / "chats.db", "conversation_id": "c1"}


class Hanging:
    """A model that begins to answer, and goes on when it is told to."""

    def __init__(self):
        self.begun, self.go_on = asyncio.Event(), asyncio.Event()

    async def reply(self, request, emit=None):
        self.begun.set()
        if emit:
            emit(Text("Let me"))
        await self.go_on.wait()
        return await ScriptedModel("Done").reply(request)


def contents(agent):
    return [message.content for message in agent.messages]


async def close_stream(agent, started):
    async with aclosing(agent.stream_async(None)) as events:
        await anext(events)
        await started.wait()


async def cancel_task(agent, started):
    task = asyncio.create_task(agent.resume_async())
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def cancel_scope(agent, started):
    async with anyio.create_task_group() as group:
        group.start_soon(agent.resume_async)
        await started.wait()
        group.cancel_scope.cancel()


@pytest.mark.parametrize("leave", [close_stream, cancel_task, cancel_scope])
def test_a_started_tool_finishes_and_the_turn_can_be_resumed(stored, leave):
    tools, steps, started = ToolRegistry(), [], asyncio.Event()

    @tools.tool(approval=True)
    async def refund():
        steps.append("debit")
        started.set()
        await asyncio.sleep(0.05)
        steps.append("credit")
        return "refunded"

    async def main():
        agent = Agent(ScriptedModel(call("refund")), tools, **stored)
        await agent.trigger_async("Refund")
        await agent.approve_async((await agent.pending_async())[0].id)
        await leave(agent, started)
        return await Agent(ScriptedModel("Done"), tools, **stored).resume_async()

    assert (asyncio.run(main()).content, steps) == ("Done", ["debit", "credit"])
    assert contents(Agent(None, **stored)) == ["Refund", "", "refunded", "Done"]


def test_a_message_that_waits_for_an_approved_call_stays_too(stored):
    tools, started = ToolRegistry(), asyncio.Event()

    @tools.tool(approval=True)
    async def refund():
        started.set()
        await asyncio.sleep(0.05)
        return "refunded"

    async def main():
        async with aclosing(agent.stream_async("Thanks")) as events:
            await anext(events)
            await started.wait()

    agent = Agent(ScriptedModel(call("refund")), tools, **stored)
    agent.trigger("Refund")
    agent.approve(agent.pending[0].id)
    asyncio.run(main())
    assert (contents(agent), agent.unfinished) == (["Refund", "", "refunded", "Thanks"], True)


def test_closing_a_blocking_stream_finishes_the_started_call_and_starts_no_other(stored):
    ran, tools = [], ToolRegistry()
    tools.add("pay", "Pay", {"n": "int"}, lambda args: ran.append(args.n))
    agent = Agent(ScriptedModel([call("pay", n=1), call("pay", n=2)], "Done"), tools, **stored)
    events = agent.stream("Pay")
    assert next(events).type == "tool_call"
    events.close()
    assert (ran, agent.unfinished) == ([1], True)
    assert (agent.resume().content, ran) == ("Done", [1, 2])


def test_ctrl_c_in_a_stored_conversations_tool_gets_through(stored):
    def interrupt(_):
        raise KeyboardInterrupt

    tools = ToolRegistry()
    tools.add("slow", "Slow", {}, interrupt)
    agent = Agent(ScriptedModel(call("slow"), "Sorry"), tools, **stored)
    with pytest.raises(KeyboardInterrupt):
        agent.trigger("Go")
    agent.resume()
    assert "outcome unknown" in agent.messages[2].content


def test_the_message_stays_when_its_answer_is_cut_off(stored):
    async def main():
        async with aclosing(Agent(Hanging(), **stored).stream_async("Hello")) as events:
            await anext(events)

    asyncio.run(main())
    agent = Agent(ScriptedModel("Hi"), **stored)
    assert (contents(agent), agent.resume().content) == (["Hello"], "Hi")


BLOCKING = {
    "set_messages": lambda agent: agent.set_messages([]),
    "trigger": lambda agent: agent.trigger("Again"),
    "stream": lambda agent: list(agent.stream("Again")),
    "approve": lambda agent: agent.approve("x"),
    "delete": lambda agent: agent.delete(),
}


@pytest.mark.timeout(20)
@pytest.mark.parametrize("name", BLOCKING)
def test_a_blocking_call_on_the_loop_of_a_running_turn_is_refused(stored, name):
    async def main():
        model = Hanging()
        turn = asyncio.create_task(Agent(model, **stored).trigger_async("Hello"))
        await model.begun.wait()
        other = Agent(ScriptedModel("Later"), **stored)
        with pytest.raises(UsageError, match="_async"):
            BLOCKING[name](other)
        assert (contents(other), other.unfinished, len(other.transcript())) == (["Hello"], True, 1)
        model.go_on.set()
        await turn
        other.trigger("Now")
        return contents(other)

    assert asyncio.run(main()) == ["Hello", "Done", "Now", "Later"]


@pytest.mark.timeout(20)
def test_after_a_break_out_of_an_async_stream():
    async def main():
        agent = Agent(Hanging())
        async for _ in agent.stream_async("Hello"):
            break
        agent.client = ScriptedModel("Hi")
        with pytest.raises(UsageError, match="_async"):
            agent.trigger("Again")
        return await agent.trigger_async("Again")

    assert asyncio.run(main()).content == "Hi"


@pytest.mark.timeout(20)
def test_a_turn_waits_for_a_blocking_stream_that_its_thread_has_left_open():
    threads, tools = [], ToolRegistry()
    tools.add("look", "Look", {}, lambda _: threads.append(threading.current_thread()))
    agent = Agent(ScriptedModel(call("look"), "One", "Two"), tools)
    events = agent.stream("1")
    next(events)
    assert (agent.trigger("2").content, len(threads), list(events)[-1].message.content) == ("Two", 1, "One")


def test_the_async_forms_wait_for_the_running_turn(stored):
    async def main():
        model, other = Hanging(), Agent(None, **stored)
        turn = asyncio.create_task(Agent(model, **stored).trigger_async("Hello"))
        await model.begun.wait()
        assert await other.unfinished_async()
        editing = asyncio.create_task(other.set_messages_async([{"role": "user", "content": "Edited"}]))
        await asyncio.sleep(0.01)
        model.go_on.set()
        await asyncio.gather(turn, editing)
        assert await other.usage_async() == await other.turn_usage_async() == other.usage
        return [message.content for message in await other.get_messages_async()]

    assert asyncio.run(main()) == ["Edited", "Done"]

"""An agent as another's tool. Each call is a new conversation, which is stored as a part of the outer turn."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from cuecard.agent.context import LoopContext
from cuecard.agent.engine import AgentEngine, AgentSettings
from cuecard.agent.session import AgentSession
from cuecard.agent.state import AgentState, InnerRun
from cuecard.agent.tool_calls import running_call
from cuecard.agent.tools import UNKNOWN_OUTCOME, Tool, report_search, simple_spec
from cuecard.errors import OutputError, ProviderError, ToolError
from cuecard.messages import Message, Usage, as_text
from cuecard.records import Record
from cuecard.runner import TurnRunner


def agent_tool(agent: AgentSettings, name: str, description: str, max_rounds: int) -> Tool:
    return Tool(simple_spec(name, description, {"input": "string"}), partial(_run_agent, agent, name, max_rounds))


class _InnerRunner(TurnRunner):
    """Its state is a part of the outer turn's, and so is its commit."""

    def __init__(self, commit_outer: Callable[[], Awaitable[None]]) -> None:
        super().__init__(None)
        self._commit_outer = commit_outer

    async def commit(self) -> None:
        await super().commit()
        await self._commit_outer()


async def _run_agent(agent: AgentSettings, name: str, max_rounds: int, arguments: Record) -> str:
    question = Message("user", as_text(arguments["input"]))
    session = AgentSession(None, "")
    outer, call = running_call(name) or (None, None)
    if not (outer and call):  # a script or a program has called it directly
        engine = AgentEngine(agent, session, runner := TurnRunner(None))
        engine.begin(question, max_rounds)
        await _run_unattended(engine, runner)
        return _answer(session)

    run = outer.turn.inner.setdefault(call.id, InnerRun(AgentState()))
    session.state, session.history = run.state, await outer.history.branch(call.id, run.state.progress.spans)
    engine = AgentEngine(agent, session, runner := _InnerRunner(outer.commit))
    if not session.history.messages:
        engine.begin(question, max_rounds)
    _pass_on_decisions(outer, call.id, engine)
    try:
        await (runner.run_until_idle(engine, name) if outer.can_approve else _run_unattended(engine, runner))
    except (ProviderError, OutputError) as error:
        if session.history.call_ids:
            raise RuntimeError(UNKNOWN_OUTCOME.format(f"the agent failed after it had used tools ({error})")) from error
        raise
    finally:
        progress = run.state.progress
        outer.progress.add_usage(progress.usage)
        progress.usage = Usage()
    run.pending = [replace(one, id=_outer_id(call.id, one.id)) for one in session.pending_calls()]
    for waiting in run.pending:  # after a summary, a new call can have the id of one that was decided
        outer.turn.approved = [id for id in outer.turn.approved if id != waiting.id]
        outer.turn.denied.pop(waiting.id, None)
    return "The agent waits for approval." if run.pending else _answer(session)


def _outer_id(call_id: str, inner_id: str) -> str:
    return f"{call_id}.{inner_id}"


def _pass_on_decisions(outer: LoopContext, call_id: str, engine: AgentEngine) -> None:
    turn = outer.turn
    for inner_id in list(engine.loop.progress.awaiting):
        outer_id = _outer_id(call_id, inner_id)
        if outer_id in turn.approved or outer_id in turn.denied:
            engine.loop.decide(inner_id, approved=outer_id in turn.approved, reason=turn.denied.get(outer_id, ""))


async def _run_unattended(engine: AgentEngine, runner: TurnRunner) -> None:
    await runner.run_until_idle(engine)
    while awaiting := engine.loop.progress.awaiting:
        for call_id in list(awaiting):
            engine.loop.decide(call_id, approved=False, reason="Nobody can approve it here.")
        await runner.run_until_idle(engine)


def _answer(session: AgentSession) -> str:
    last, reason = session.history.messages[-1:], session.state.stop_reason
    if reason not in ("done", "max_iterations") or not last or last[0].role != "assistant":
        problem = f"the agent stopped without a whole answer ({reason})"
        raise ToolError(UNKNOWN_OUTCOME.format(problem) if session.history.call_ids else problem)
    for message in session.history.messages:
        for search in message.searches:
            report_search(search)
    return last[0].text

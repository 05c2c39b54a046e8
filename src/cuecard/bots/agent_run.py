"""The engine's side of an agent: a prompt's tools and messages, and the agent loop run over them."""

import logging
import zlib
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import takewhile
from typing import Any

import msgspec

from cuecard import blocking
from cuecard.agent import compaction, refusals
from cuecard.agent.history import History
from cuecard.agent.loop import DEFAULT_BUDGET, MAX_ROUNDS, Answer, Loop
from cuecard.agent.schemas import Output
from cuecard.agent.state import Progress
from cuecard.agent.tool_calls import Prepared
from cuecard.agent.tools import Tool, find
from cuecard.bots import transcript
from cuecard.bots.bindings import Bindings
from cuecard.bots.context import ScriptContext
from cuecard.conversations import notices
from cuecard.errors import CuecardError, ScriptRuntimeError, did_you_mean
from cuecard.interpreter import handoff, repair
from cuecard.interpreter.limits import ACTION_STEPS
from cuecard.interpreter.schemas import Schema
from cuecard.interpreter.state import AgentWait, Repairing
from cuecard.interpreter.stdlib.llm import read_prompt
from cuecard.interpreter.stdlib.output import send
from cuecard.interpreter.values.types import Value
from cuecard.language.prompts.prompt import Marker, PromptSpec, render
from cuecard.messages import CUE, Message, ToolCall, ToolSpec
from cuecard.models.protocol import Request
from cuecard.models.repair import CHANGE_ANSWER, REPAIR_TOOLS

REPAIR_ROUNDS = 4
REPAIR_SECONDS = 30
"""A request of a repair that takes longer is given up, and the question is put again."""
NOT_YET_RUN = "(This call waits until the dialog has ended.)"


class AgentRun:
    """One `AgentWait` entry at work."""

    def __init__(self, context: ScriptContext, entry: AgentWait) -> None:
        self.entry, self._context, self._machine = entry, context, context.machine
        self._prompt = read_prompt(entry.prompt)
        self._kinds: dict[str, str] = {reference.name: reference.type for reference in self._prompt.tools}
        if isinstance(entry, Repairing):
            self._kinds |= {spec.name: "repair" for spec in REPAIR_TOOLS}
        self._blocks: list[str] = []
        self._memory: Any = None
        self.loop: Loop | None = None

    async def step(self, take_waiting_message: Callable[[], Awaitable[bool]]) -> None:
        """Take one step of the loop, and tell the interpreter what came of it."""
        entry, machine = self.entry, self._machine
        news = entry.progress is None or bool(entry.inbound)
        loop = self.loop = self.loop or await self._open()
        for message in entry.inbound:
            if message.role == "tool":
                loop.deliver(message)
            else:
                loop.history.append(message)
                loop.progress.begin(REPAIR_ROUNDS if isinstance(entry, Repairing) else MAX_ROUNDS)
        entry.inbound.clear()
        if news:  # a step of its own, since the loop commits here and so can be taken up from here
            return
        calls = loop.history.unanswered()
        if calls and entry.purpose == "legacy" and entry.announced != loop.turn.key:
            entry.announced = loop.turn.key
            async with self._context.advancing():
                handoff.announce(machine, _described(calls))
            return
        if not calls and entry.purpose != "complete":
            if await take_waiting_message():
                return
            await self._follow_prompt(loop.history)
        self._note_calls(loop.history)
        outcome = await loop.step()
        if not calls:
            machine.state.model_failures = 0
        notice = await self._shortfall(loop, outcome) if isinstance(outcome, Answer) else ""
        self._note_calls(loop.history)
        async with self._context.advancing():
            if isinstance(outcome, Prepared):
                self._call(loop, outcome)
            elif entry.purpose == "complete":
                if outcome:
                    machine.finish(_completion(loop, outcome))
            elif outcome and isinstance(entry, Repairing) and not outcome.message.text.strip():
                repair.abandon(machine, "it gave no answer")
            elif outcome or not calls:
                self._speak(outcome.message if outcome else loop.history.messages[-1])
                if notice:
                    send(machine, "text", {"message": notice}, {})
                if outcome and isinstance(entry, Repairing):
                    repair.answered_aside(machine)
            machine.spend(ACTION_STEPS)

    def _note_calls(self, history: History) -> None:
        """Put what a repair's tasks and other tools have given into the handoff's transcript."""
        if not isinstance(entry := self.entry, Repairing):
            return
        recent = list(takewhile(lambda message: message.role != "user", reversed(history.messages)))
        results = {message.call_id: message.text for message in recent if message.role == "tool"}
        for call in (call for message in reversed(recent) for call in message.calls):
            if call.id in results and call.id not in entry.noted and self._kinds.get(call.name, "task") == "task":
                entry.noted.append(call.id)
                repair.note_call(self._machine, call, results[call.id])

    def _speak(self, message: Message) -> None:
        if message.role == "assistant" and message.text.strip():
            send(self._machine, "text", {"message": message.text}, {}, streamed=self._context.runner.emit is not None)

    async def _shortfall(self, loop: Loop, answer: Answer) -> str:
        """What to tell the user of an answer that is not whole. What a filter has stopped is set aside."""
        entry = self.entry
        if not (notice := notices.for_answer(answer, loop.history.messages[-1])):
            return ""
        self._machine.log(logging.WARNING, f"the model gave no whole answer ({answer.stop_reason})")
        if answer.stop_reason in notices.FILTERED and entry.purpose in ("loop", "legacy"):
            await transcript.leave_out(self._context, refusals.set_aside_with_reply(loop, answer.message, entry.lead))
        return notices.wording(notice, self._machine.locale)

    def _call(self, loop: Loop, prepared: Prepared) -> None:
        kind = self._kinds[prepared.tool.spec.name]
        if kind == "dialog" and self.entry.purpose == "complete":
            asking = next(message for message in reversed(loop.history.messages) if message.calls)
            self._machine.finish(_completion(loop, Answer(asking, "tool_calls")))
        elif kind == "repair":
            calls = [call for call in loop.history.unanswered() if call.id not in loop.turn.results]
            given = [call.parsed() or {} for call in calls if find(loop.tools, call) is loop.tools[CHANGE_ANSWER.name]]
            handoff.call_repair(self._machine, prepared, [(one.get("question"), one.get("value")) for one in given])
        else:
            handoff.call_tool(self._machine, kind, prepared)

    async def _open(self) -> Loop:
        entry, prompt, context = self.entry, self._prompt, self._context
        model, name = await context.resources.models.choose(prompt.provider, prompt.model)
        tools = await self._tools(model, name)
        progress = entry.progress or Progress()
        if isinstance(entry, Repairing):
            tools |= {spec.name: Tool(spec, None) for spec in REPAIR_TOOLS}
        if entry.progress:
            history = await History.load(context.work, progress.spans)
        elif isinstance(entry, Repairing):
            history = await self._paused_history(progress)
        else:
            history = await History.load(context.work, progress.spans)
            history.replace(await self._opening())
            progress.begin(MAX_ROUNDS)
        entry.progress = progress
        request = Request(name, (), temperature=prompt.temperature, max_tokens=prompt.max_tokens)
        request.extra_body, request.timeout = prompt.endpoint_params, prompt.timeout
        if isinstance(entry, Repairing):
            request.timeout = min(prompt.timeout or REPAIR_SECONDS, REPAIR_SECONDS)
        loop = Loop(
            model, request, tools, history, progress, context.runner.commit, context.runner.emit, budget=DEFAULT_BUDGET
        )
        loop.streaming, loop.output = entry.purpose != "complete", _output(prompt)
        if isinstance(entry, Repairing):  # a summary would be thrown away with the repair
            loop.budget = 0
        return loop

    async def _paused_history(self, progress: Progress) -> History:
        """The history of the agent that called the dialog, with a provisional result for each of its open calls.

        That agent keeps its own history as it was, and hears of the repair in the dialog's transcript.
        """
        stack, paused = self._machine.stack, self._machine.state.handoff
        caller = next(one for one in reversed(stack[:-1]) if isinstance(one, AgentWait)).progress
        assert paused and caller and caller.turn
        progress.spans += [list(span) for span in caller.spans]
        history = await History.load(self._context.work, progress.spans)
        for call in history.unanswered():
            result = repair.describe(self._machine) if call.id == paused.call_id else NOT_YET_RUN
            history.append(caller.turn.results.get(call.id) or Message("tool", result, call_id=call.id))
        return history

    async def _follow_prompt(self, history: History) -> None:
        """Render the prompt anew if its file, the language or a variable that it reads has changed."""
        entry = self.entry
        if not entry.outdated and entry.rendered in (0, self._digest()):
            return
        handoff.follow_prompt_files(self._machine)
        self._prompt = read_prompt(entry.prompt)
        compacted = any(map(compaction.is_summary, history.messages[:2]))
        stale = int(history.messages[0].role == "system") if compacted else entry.lead
        fresh = [m for m in (await self._opening())[: entry.lead] if m.role == "system" or not compacted]
        if fresh != history.messages[:stale]:
            history.replace([*fresh, *history.messages[stale:]])

    def _digest(self) -> int:
        variables = self._machine.state.variables | (self.entry.bindings or {})
        values = [self._machine.locale, *map(variables.get, self.entry.reads)]
        return zlib.crc32(msgspec.json.encode(values))

    async def _opening(self) -> list[Message]:
        """The prompt's messages: its system text first, the transcript in its place, and the user's turn last."""
        entry, machine = self.entry, self._machine
        if entry.purpose != "complete":
            entry.reads = self._prompt.variables()
            # Each message replaces these two, but a prompt means the one with which its loop began.
            first = {name: machine.state.variables.get(name) for name in ("answer", "message") if name in entry.reads}
            entry.bindings = first | (entry.bindings or {})
            entry.rendered, entry.outdated = self._digest(), False
        bindings = Bindings(machine, entry.bindings or {})
        parts = render(
            self._prompt,
            bindings,
            locale=machine.locale,
            default_locale=machine.version.source.bot["locale"],
            now=machine.now,
        )
        if entry.purpose != "complete" and not any(isinstance(part, Marker) for part in parts):
            parts.append(Marker("full_transcript"))
        system = [part.text for part in parts if isinstance(part, Message) and part.role == "system"] + self._blocks
        if self._memory:
            from cuecard.agent.memory_tools import memory_prompt

            system.append(await blocking.call(partial(memory_prompt, self._memory)))
        messages = [Message("system", "\n\n".join(system))] if system else []
        leads = []
        for part in parts:
            if isinstance(part, Marker):
                leads.append(len(messages))
                earlier = await transcript.read(self._context, whole=part.name == "full_transcript")
                messages += earlier if entry.purpose == "complete" else _greeting_first(earlier)
            elif part.role != "system":
                messages.append(part)
        entry.lead = min(leads, default=len(messages))
        messages = [Message(message.role, machine.masked(message.text)) for message in messages]
        return messages if messages and messages[-1].role == "user" else [*messages, CUE]

    async def _tools(self, model: object, name: str) -> dict[str, Tool]:
        references, context = self._prompt.tools, self._context
        tools = [self._scripted(kind, name) for kind, name in references if kind != "mcp"]
        if servers := [name for kind, name in references if kind == "mcp"]:
            try:
                served, skills = await blocking.call(partial(context.resources.backends.mcp_tools, servers))
            except CuecardError as error:
                raise ScriptRuntimeError(str(error)) from error
            tools += served
            self._blocks += filter(None, [skills])
        if self._prompt.memory:
            from cuecard.agent.memory_tools import memory_tools
            from cuecard.memory.store import Memory

            judge = model if context.resources.merge_memories else None
            self._memory = Memory(context.work.database, judge, name, context.scope(personal=True))
            tools += memory_tools(self._memory)
        for tool in tools:
            if tool.approval:
                raise ScriptRuntimeError(
                    f"nobody can approve `{tool.spec.name}` in a bot; call it from a dialog that asks first"
                )
        return {tool.spec.name: tool for tool in tools}

    def _scripted(self, kind: str, name: str) -> Tool:
        """A task or a dialog as a tool: one whose result comes later, from the interpreter."""
        machine = self._machine
        version, program = machine.version, machine.program
        if kind == "task" and name in version.tools and (kind, name) not in program.named:
            tool = version.tools[name]
            return msgspec.structs.replace(tool, handler=None) if name in version.mocks else tool
        if (kind, name) not in program.declarations:
            declared = [other for other_kind, other in program.declarations if other_kind == kind]
            hint = did_you_mean(name, declared) or f"; add `declare {kind} {name}, description: ...`"
            raise ScriptRuntimeError(f"the prompt's tool `{name}` is not a declared {kind}{hint}")
        if (kind, name) not in version.offered:
            contract = machine.contract(kind, name)
            schema = contract.schemas.get("in") or Schema({})
            spec = ToolSpec(name, contract.description, {"type": "object", "properties": {}} | schema.json)
            version.offered[kind, name] = Tool(spec, None, validate=schema.check)
        return version.offered[kind, name]


def _greeting_first(earlier: list[Message]) -> list[Message]:
    """A message that opened the conversation, and has got only a greeting, is still to be answered."""
    roles = [message.role for message in earlier]
    is_unanswered = roles[:1] == ["user"] and roles.count("user") == 1 and not compaction.is_summary(earlier[0])
    return [*earlier[1:], earlier[0]] if is_unanswered else earlier


def _output(prompt: PromptSpec) -> Output | None:
    if prompt.response_format == "text":
        return None
    schema = prompt.response_json_schema or {}
    return Output(schema, Schema(schema or {"type": "object"}).check)


def _described(calls: tuple[ToolCall, ...]) -> list[Value]:
    return [{"id": call.id, "name": call.name, "arguments": call.parsed()} for call in calls]


def _completion(loop: Loop, answer: Answer) -> dict[str, Value]:
    return {
        "text": answer.message.text,
        "json": answer.output,
        "tool_calls": _described(loop.history.unanswered()),
        "finish_reason": "stop" if answer.stop_reason == "done" else answer.stop_reason,
        "model": answer.model or loop.request.model,
        "usage": dict(loop.progress.usage.to_record()),
    }

"""The interpreter's side of an agent: running the tasks and dialogs that a model calls, and giving it their results."""

from contextlib import suppress

from msgspec.structs import replace

from cuecard.agent.tool_calls import Prepared
from cuecard.agent.tools import failure
from cuecard.errors import ScriptRuntimeError
from cuecard.events import Called, Returned
from cuecard.interpreter.machine import Machine, stage
from cuecard.interpreter.state import AgentWait, Handoff, Raise, TaskTool, Wait
from cuecard.interpreter.stdlib.flow import invoke, perform
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.types import Value, plain, text
from cuecard.language.ir import Routine
from cuecard.messages import Message, ToolCall

SILENT = "(The dialog ended without a word from either side.)"


def call_tool(machine: Machine, kind: str, prepared: Prepared) -> None:
    """Start a task or a dialog for the agent on top of the stack, which is paused until it ends."""
    id, name = prepared.call.id, prepared.tool.spec.name
    machine.effects.append(Called(id, name, prepared.arguments, handoff=kind == "dialog"))
    machine.result = None
    if kind == "dialog":
        machine.push(Handoff(id, name, machine.time))
        invoke(machine, name, plain(prepared.arguments))
    else:
        machine.push(TaskTool(id, name, machine.time))
        perform(machine, name, plain(prepared.arguments))


@stage(TaskTool)
def _task_ended(machine: Machine, entry: TaskTool) -> None:
    try:
        if isinstance(machine.result, ScriptRuntimeError):
            raise machine.result
        result = Message("tool", "null" if machine.result is None else text(machine.result), call_id=entry.call_id)
    except ScriptRuntimeError as error:
        result = failure(ToolCall(entry.call_id, entry.name), error)
    _deliver(machine, entry, result)


@stage(Handoff)
def _dialog_ended(machine: Machine, entry: Handoff) -> None:
    _deliver(machine, entry, Message("tool", "\n".join(entry.lines) or SILENT, call_id=entry.call_id, transcript=True))


def _deliver(machine: Machine, entry: Handoff | TaskTool, result: Message) -> None:
    agent = machine.stack[-1]
    assert isinstance(agent, AgentWait)
    result = replace(result, content=machine.version.masked(result.content))
    agent.inbound.append(result)
    machine.effects.append(Returned(entry.call_id, entry.name, result.text, result.failed, isinstance(entry, Handoff)))


def announce(machine: Machine, calls: list[Value]) -> None:
    """The legacy engine's chance to act before a round of tool calls."""
    invoke(machine, "pre_perform_tool_calls", {"tool_calls": calls})


def _error_hook(machine: Machine, entry: Wait) -> Routine | None:
    legacy = isinstance(entry, AgentWait) and entry.purpose == "legacy"
    return machine.find("task", "on_agent_llm_error") if legacy else None


def is_handled(machine: Machine, entry: Wait) -> bool:
    """Whether the script has anything to say about a model's failure."""
    with suppress(ScriptRuntimeError):  # from a guard: `model_failed` will meet it again, and report it
        return bool(machine.catcher() or _error_hook(machine, entry))
    return True


def model_failed(machine: Machine, entry: Wait, reason: str) -> None:
    machine.describe_error(reason, machine.place)
    machine.push(Raise(reason))
    if hook := _error_hook(machine, entry):
        machine.start(hook)


def follow_prompt_files(machine: Machine) -> None:
    """After a deploy, give a running agent the new version of its prompt."""
    for entry in machine.stack:
        if isinstance(entry, AgentWait) and entry.filed:
            prompt = read(machine.constant("prompts"), entry.prompt.get("id"))
            if prompt and prompt != entry.prompt:
                entry.prompt, entry.outdated = prompt, True

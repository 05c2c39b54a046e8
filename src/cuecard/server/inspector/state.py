"""A conversation's stored state, as the inspector's panels show it."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import astuple, replace

from cuecard.actions import RepairAction
from cuecard.agent.session import AgentSession
from cuecard.bots.engine import ScriptEngine
from cuecard.conversations.engine import InboxEngine
from cuecard.conversations.service import ConversationService
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.privacy import MASK
from cuecard.interpreter.state import AgentWait, Awaiting, Frame, Handoff, Repairing, Requesting
from cuecard.interpreter.values.types import Capture, Utterance, Value, plain
from cuecard.storage.conversations import ConversationRow

NEARBY_LINES = 3
SEARCHED_ACTIONS = 500
_AGENTS = {"complete": "LLM.complete", "repair": "repair"}


async def describe(service: ConversationService, engine: InboxEngine | None) -> dict[str, Any]:
    seen: dict[str, Any] = {"stack": [], "variables": {}, "repairs": [], "approvals": []}
    if not engine:
        return seen | {"floor": {"detail": "There is no conversation."}}
    if isinstance(engine, ScriptEngine):
        seen |= {"floor": _floor(engine), "stack": [*_stack(engine.machine)][::-1]}
        seen |= {"variables": _variables(engine.machine), "repairs": await _repairs(service, engine.work.row)}
    else:
        seen["approvals"] = await _approvals(engine)
        detail = "The agent waits for approval." if seen["approvals"] else "The agent has the floor."
        seen["floor"] = {"holder": "model", "detail": detail}
    if (failure := engine.work.row.failure) and not seen["floor"].get("failure"):
        seen["floor"]["failure"] = f"The turn failed, and will be tried again: {failure}"
    return seen


async def _approvals(engine: InboxEngine) -> list[dict[str, str]]:
    session = AgentSession(None, "")
    await session.load(engine.work)
    return [{"id": call.id, "call": f"{call.name}({call.arguments})"} for call in session.pending_calls()]


async def _repairs(service: ConversationService, row: ConversationRow) -> list[dict[str, Any]]:
    actions = await service.actions(row, row.action_count - SEARCHED_ACTIONS, row.action_count)
    return [action.payload.to_dict() for action in actions if isinstance(action, RepairAction)]


def _floor(engine: ScriptEngine) -> dict[str, str]:
    stack, status = engine.machine.stack, engine.status()
    if status.closed:
        return {"detail": "The conversation has ended.", "failure": status.failure}
    if status.paused:
        return {"detail": "An operator has the conversation, or it waits for one."}
    top = stack[-1] if stack else None
    if isinstance(top, Awaiting):
        doing = f"waits for the event {top.event}"
    elif isinstance(top, Requesting):
        doing = f"waits for its {top.service} request"
    else:
        doing = "is working" if engine.busy else "waits for the user"
    if isinstance(top, Repairing):
        return {"holder": "model", "detail": "The model is deciding on a reply that the dialog could not use."}
    if isinstance(top, AgentWait) and top.purpose != "complete":
        return {"holder": "model", "detail": f"The model has the floor, and {doing}."}
    if handoffs := [entry.name for entry in stack if isinstance(entry, Handoff)]:
        return {"holder": "handoff", "detail": f"The model handed the floor to {handoffs[-1]}, which {doing}."}
    return {"holder": "script", "detail": f"The script has the floor, and {doing}."}


def _stack(machine: Machine) -> Iterator[dict[str, Any]]:
    for height, entry in enumerate(machine.stack, 1):
        if isinstance(entry, Frame):
            routine = machine.program.routines[entry.routine]
            place = Machine(machine.version, replace(machine.state, stack=machine.stack[:height]), 0).place
            file, line, _ = astuple(place or routine.place)
            first = max(routine.place.line, line - NEARBY_LINES)
            source = machine.version.source.files[file].split("\n")[first - 1 : line + NEARBY_LINES]
            where = {"file": file, "line": line, "first": first, "source": source}
            yield {"kind": routine.kind, "name": routine.name} | where
        elif isinstance(entry, AgentWait):
            yield {"kind": "agent", "name": _AGENTS.get(entry.purpose, "agentloop")}
        elif isinstance(entry, Handoff):
            yield {"kind": "handoff", "name": entry.name}


def _variables(machine: Machine) -> dict[str, Any]:
    """The innermost frame's own, then the globals."""
    own = next((entry.locals for entry in reversed(machine.stack) if isinstance(entry, Frame)), {})
    variables = own | machine.state.variables | own
    return {name: _shown_value(machine.without_secret_parts(value)) for name, value in variables.items()}


def _shown_value(value: Value) -> Any:
    """As plain data, but with what was read from each answer, wherever in the value that is."""
    if isinstance(value, Utterance):
        return MASK if value.get("private") else _answer(value)
    if isinstance(value, list):
        return list(map(_shown_value, value))
    if isinstance(value, dict) and not isinstance(value, Capture):
        return {str(key): _shown_value(item) for key, item in value.items()}
    return plain(value)


def _answer(answer: Utterance) -> Any:
    """One that is only text shows as that."""
    fields = {
        "raw": plain(answer.get("raw")) if answer.get("raw") != answer.get("text") else None,
        "intent": plain((answer.get("intent") or {}).get("id")),
        "captures": _shown_value(answer.get("captures")) or None,
        "data": _shown_value(answer.get("data")),
        "return": _shown_value(answer.get("return")),
    }
    found = {name: field for name, field in fields.items() if field is not None}
    return {"text": plain(answer), **found} if found else plain(answer)

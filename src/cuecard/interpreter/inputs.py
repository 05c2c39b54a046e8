"""Starting a conversation, and taking in its messages, events and uploads."""

from cuecard.inputs import Input
from cuecard.interpreter import matching
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.routing import notify, offer_upload
from cuecard.interpreter.state import Accept, Handoff, Question, Resolve
from cuecard.interpreter.stdlib.remember import restore
from cuecard.interpreter.timers import postpone_expiry
from cuecard.interpreter.values.types import Value


def begin(machine: Machine) -> None:
    """Start afresh at `main`, keeping only what is remembered of the user and what is scheduled."""
    state = machine.state
    user = {"id": state.user_id, "user_id": state.user_id, "frontend": state.frontend, "locale": state.locale}
    user["timezone"] = state.timezone or machine.version.source.bot["timezone"]
    state.variables.clear()
    state.variables |= {"user": user, "conversation": {"g": state.conversation_id, "tags": []}}
    restore(machine, state.remembered)
    state.running, state.failure, state.steps, state.visits = True, "", 0, {}
    state.transcript_start, state.summary = state.actions, ""
    postpone_expiry(machine)


def start_main(machine: Machine) -> None:
    if main := machine.find("dialog", "main"):
        machine.start(main)
    machine.start_root()


def receive(machine: Machine, input: Input) -> None:
    state, payload, kind = machine.state, input.payload.to_dict(), input.type.removeprefix("user_")
    machine.act(input.type, payload, sender="user", input=input.id)
    if state.idle and kind != "event":
        return _open(machine, kind, payload, state.actions - 1)
    state.steps = 0
    if state.running:
        postpone_expiry(machine)
    if kind == "event":
        return notify(machine, payload)
    if kind != "message":
        state.variables[kind] = payload
        return offer_upload(machine, kind)
    if _is_early(machine, input.seen):
        return state.early.append(payload)
    return _hear(machine, payload)


def _open(machine: Machine, kind: str, payload: dict[str, Value], transcript_start: int) -> None:
    """Start with an input, which answers no question, as none has been asked."""
    state = machine.state
    begin(machine)
    state.opening, state.transcript_start = kind, transcript_start
    state.variables[kind] = matching.utterance(**payload) if kind == "message" else payload
    start_main(machine)
    if kind == "message":
        machine.start_hooks("before __user_message__")


def _hear(machine: Machine, payload: dict[str, Value]) -> None:
    machine.state.variables["message"] = matching.utterance(**payload)
    machine.overhear("User", payload["text"])
    machine.push(Accept())
    machine.start_hooks("before __user_message__")


def _in_handoff(machine: Machine) -> bool:
    return any(isinstance(entry, Handoff) for entry in machine.stack)


def _is_early(machine: Machine, seen: int) -> bool:
    """Whether a handoff asked its question after this was typed, which is therefore no answer to it."""
    return _in_handoff(machine) and isinstance(top := machine.stack[-1], Question) and seen < top.asked


def has_early(machine: Machine) -> bool:
    """Whether input that had to wait can now be taken up: the first for `main`, or a message for a handoff to end."""
    return bool(machine.state.opening or (machine.state.early and not _in_handoff(machine)))


def release_early(machine: Machine) -> None:
    state = machine.state
    if state.opening:
        _offer_opening(machine)
    elif state.idle:
        _open(machine, "message", state.early.pop(0), state.actions)
    else:
        state.steps = 0
        _hear(machine, state.early.pop(0))


def _offer_opening(machine: Machine) -> None:
    """If `main` left nothing waiting, the triggers get the first input. A greeting stands in for `__unknown__`."""
    state = machine.state
    kind, state.opening = state.opening, ""
    if state.stack or not state.running:
        return
    if kind == "message":
        machine.push(Resolve(fallback=state.actions <= state.transcript_start + 1))
        machine.start_hooks("before __resolve__")
    else:
        offer_upload(machine, kind)

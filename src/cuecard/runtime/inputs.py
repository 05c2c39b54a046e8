"""What a message, an event, an upload or a timer does to a conversation."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator

from cuecard.errors import Fault
from cuecard.language.steps import Routine
from cuecard.messages import Message
from cuecard.runtime import matching
from cuecard.runtime.builtins.arguments import as_number
from cuecard.runtime.builtins.dates import duration
from cuecard.runtime.effects import Forward
from cuecard.runtime.machine import Machine, stage
from cuecard.runtime.operators import equal, read
from cuecard.runtime.state import (
    Accept,
    Asking,
    Awaiting,
    Closing,
    Consulting,
    Frame,
    Handoff,
    Interrupted,
    Notify,
    Question,
    Repeat,
    Resolve,
    Scheduled,
)
from cuecard.runtime.statements.memory import restore
from cuecard.runtime.statements.widgets import answer_to
from cuecard.runtime.values import Atom, Intent, Utterance, Value, plain, text
from cuecard.storage.inbox import Input

EARTH_RADIUS = 6_371_000


def begin(machine: Machine) -> None:
    """Start afresh at `main`, keeping only what is remembered of the user and what is scheduled."""
    state = machine.state
    user = {"id": state.user_id, "user_id": state.user_id, "frontend": state.frontend, "locale": state.locale}
    state.variables.clear()
    state.variables |= {"user": user, "conversation": {"g": state.conversation_id, "tags": []}}
    restore(machine, state.remembered)
    state.running, state.failure, state.steps, state.visits = True, "", 0, {}
    state.transcript_start, state.summary = state.actions, ""
    _postpone_expiry(machine)


def start_main(machine: Machine) -> None:
    if main := machine.find("dialog", "main"):
        machine.start(main)
    machine.start_root()


def receive(machine: Machine, input: Input) -> None:
    state, payload = machine.state, input.payload
    opening = state.idle and input.type != "user_event"
    if opening:
        begin(machine)
    machine.act(input.type, payload, sender="user", input=input.id)
    state.steps = 0
    if state.running:
        _postpone_expiry(machine)
    if input.type == "user_event":
        _notify(machine, payload)
    elif input.type != "user_message":
        _upload(machine, input.type.removeprefix("user_"), payload, opening=opening)
    elif opening:
        state.variables["message"] = _utterance(payload)
    elif _is_early(machine, input.seen):
        state.early.append(payload)
    else:
        _hear(machine, payload)
    if opening:
        start_main(machine)
        if input.type == "user_message":
            machine.start_hooks("before __user_message__")


def _in_handoff(machine: Machine) -> bool:
    return any(isinstance(entry, Handoff) for entry in machine.stack)


def _is_early(machine: Machine, seen: int) -> bool:
    """Whether a handoff asked its question after this was typed, which is therefore no answer to it."""
    return _in_handoff(machine) and isinstance(top := machine.stack[-1], Question) and seen < top.asked


def release_early(machine: Machine) -> bool:
    """Take up a message that waited for a handoff to end, if there is one."""
    if not machine.state.early or _in_handoff(machine):
        return False
    with machine.advancing():
        payload = machine.state.early.pop(0)
        if machine.state.running:
            machine.state.steps = 0
            _hear(machine, payload)
        else:
            begin(machine)
            machine.state.variables["message"] = _utterance(payload)
            start_main(machine)
    return True


def _utterance(payload: dict[str, Value]) -> Utterance:
    return matching.utterance(**payload)


def _hear(machine: Machine, payload: dict[str, Value]) -> None:
    machine.state.variables["message"] = _utterance(payload)
    machine.overhear({"type": "user_message", "payload": payload})
    machine.push(Accept())
    machine.start_hooks("before __user_message__")


def _message(machine: Machine) -> Utterance:
    """The latest message, which a hook may have replaced with anything."""
    message = machine.state.variables.get("message")
    return message if isinstance(message, Utterance) else matching.utterance(text(message))


@stage(Accept)
def _accept(machine: Machine, _: Accept) -> None:
    message = _message(machine)
    match machine.stack[-1:]:
        case [Consulting() as agent]:
            if text(message).strip():
                agent.inbound.append(Message("user", text(message)))
        case [Asking(expecting=None)]:
            if not _trigger(machine, message, iter(next(machine.active()).inner)):
                _answer(machine, message)
        case [Asking(expecting=expecting)] if (answer := answer_to(machine, expecting, message)) is not None:
            _answer(machine, answer)
        case _:
            machine.push(Resolve())
            machine.start_hooks("before __resolve__")


def _answer(machine: Machine, answer: Utterance) -> None:
    machine.state.variables["answer"] = answer
    machine.finish(answer)


@stage(Resolve)
def _resolve(machine: Machine, _: Resolve) -> None:
    if not _trigger(machine, _message(machine), _handlers(machine, "trigger", "label")):
        if unknown := machine.find("dialog", "__unknown__"):
            _interrupt(machine, unknown)
        else:
            machine.push(Repeat())


def _trigger(machine: Machine, message: Utterance, dialogs: Iterator[Routine]) -> bool:
    for dialog in dialogs:
        matchers = [machine.evaluate(dialog.heads["trigger"])] if "trigger" in dialog.heads else []
        if "label" in dialog.heads:
            matchers.append(Intent(id=None, match=None, label=machine.evaluate(dialog.heads["label"])))
        try:
            found = matching.match(machine, matchers, message)
        except Fault as fault:
            fault.place = dialog.place
            raise
        if found is not None and machine.applies(dialog):
            machine.state.variables["message"] = found
            _interrupt(machine, dialog)
            return True
    return False


def _handlers(machine: Machine, *heads: str) -> Iterator[Routine]:
    """The dialogs with one of these options: the active inner ones from the top down, then those at the top level."""
    for routine in machine.active():
        yield from (inner for inner in routine.inner if not inner.heads.keys().isdisjoint(heads))
    for head in heads:
        yield from machine.program.headed.get(("dialog", head), ())


def _handle(machine: Machine, head: str, fits: Callable[[Routine, Value], bool]) -> None:
    """Run the first dialog whose option fits, or else the one for unknown input of this kind."""
    fitting = (one for one in _handlers(machine, head) if fits(one, machine.evaluate(one.heads[head])))
    if dialog := next(filter(machine.applies, fitting), None) or machine.find("dialog", f"__unknown_{head}__"):
        _interrupt(machine, dialog)


def _interrupt(machine: Machine, dialog: Routine) -> None:
    if machine.stack:
        machine.push(Interrupted())
    machine.start(dialog)


@stage(Interrupted)
def _return(machine: Machine, _: Interrupted) -> None:
    machine.push(Repeat())
    if returning := machine.first(next(machine.active()).inner, "__returning__"):
        machine.start(returning)


def _names(value: Value, name: Value) -> bool:
    return any(equal(one, name) for one in (value if isinstance(value, list) else [value]))


def _notify(machine: Machine, event: dict[str, Value]) -> None:
    machine.state.variables["event"] = event
    machine.push(Notify())
    for task in machine.program.headed.get(("task", "event"), ()):
        if _names(machine.evaluate(task.heads["event"]), event["name"]) and machine.applies(task):
            machine.push(Frame(task.key))
            return


@stage(Notify)
def _offer_event(machine: Machine, _: Notify) -> None:
    event = machine.state.variables["event"]
    match machine.stack[-1:]:
        case [Awaiting(event=name)] if name == read(event, "name"):
            machine.finish(event)
        case _:
            _handle(machine, "event", lambda _, names: _names(names, read(event, "name")))


def _upload(machine: Machine, kind: str, payload: dict[str, Value], *, opening: bool) -> None:
    """An attachment or a location."""

    def fits(dialog: Routine, wanted: Value) -> bool:
        if kind == "attachment":
            return _names(wanted, payload["type"])
        radius = dialog.heads.get("radius")
        return not radius or _metres(wanted, payload) <= as_number("radius:", machine.evaluate(radius))

    machine.state.variables[kind] = payload
    match machine.stack[-1:]:
        case [Consulting()]:
            machine.log(logging.INFO, f"an agent takes only text, so the user's {kind} was passed over")
        case [Asking(expecting=wanted)] if _is_atom_of(wanted, payload.get("type", kind)):
            _answer(machine, matching.utterance(payload.get("url", ""), type=kind, data=payload))
        case _ if not opening:
            _handle(machine, kind, fits)


def _is_atom_of(expecting: Value, name: str) -> bool:
    return any(isinstance(one, Atom) and one == name for one in (expecting if type(expecting) is list else [expecting]))


def _metres(here: Value, there: Value) -> float:
    (lat1, lon1), (lat2, lon2) = (
        [math.radians(as_number("location:", read(point, axis))) for axis in ("lat", "lon")] for point in (here, there)
    )
    half = math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    return 2 * EARTH_RADIUS * math.asin(math.sqrt(min(max(half, 0), 1)))


def _postpone_expiry(machine: Machine) -> None:
    seconds = duration(machine.constant("timeout"))
    machine.state.expires_at = None if seconds is None else machine.time + seconds


def next_timer(machine: Machine) -> float | None:
    """When the first timer is due. A question's counts only while it is the one being asked."""
    state, top = machine.state, machine.stack[-1] if machine.stack else None
    times = [state.expires_at, top.deadline if isinstance(top, Asking | Awaiting) else None]
    return min([at for at in times if at is not None] + [one.at for one in state.scheduled[:1]], default=None)


def fire_timer(machine: Machine) -> None:
    state, due = machine.state, next_timer(machine)
    scheduled = state.scheduled.pop(0) if state.scheduled and state.scheduled[0].at == due else None
    if not (scheduled and scheduled.immediate):
        state.steps = 0
    if scheduled:
        send_event(machine, scheduled)
    elif state.expires_at == due:
        farewell = machine.find("dialog", "__timeout__")
        machine.stop()
        if farewell:
            machine.push(Closing())
            machine.start(farewell)
    elif isinstance(question := machine.stack[-1], Asking):
        state.variables["answer"] = question.default
        machine.finish(question.default)
    else:
        machine.finish()


def send_event(machine: Machine, due: Scheduled) -> None:
    if not isinstance(due.to, Atom):
        machine.effects.append(Forward(text(due.to), plain(due.event)))
    elif due.to == "self":
        _notify(machine, due.event)
    elif due.to == "client":
        machine.act("event", {"name": due.event["name"], "payload": due.event["payload"]})
    else:
        machine.log(logging.INFO, f"there is no :{due.to} here, so the event `{due.event['name']}` went nowhere")

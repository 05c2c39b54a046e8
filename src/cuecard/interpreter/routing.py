"""Who takes an input: the agent, the open question, or a dialog that it triggers."""

import logging
import math
from collections.abc import Callable, Iterator

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter import matching
from cuecard.interpreter.machine import Machine, stage
from cuecard.interpreter.state import Accept, AgentWait, Asking, Awaiting, Frame, Interrupted, Notify, Repeat, Resolve
from cuecard.interpreter.stdlib.ask import ask_again, read_answer
from cuecard.interpreter.values.coerce import as_number
from cuecard.interpreter.values.numbers import with_number
from cuecard.interpreter.values.operators import equal, read
from cuecard.interpreter.values.types import Atom, Intent, Utterance, Value, listed, text
from cuecard.language.ir import Routine
from cuecard.messages import Message

EARTH_RADIUS = 6_371_000


def _message(machine: Machine) -> Utterance:
    """The latest message, which a hook may have replaced with anything."""
    message = machine.state.variables.get("message")
    return message if isinstance(message, Utterance) else matching.utterance(text(message))


@stage(Accept)
def _accept(machine: Machine, _: Accept) -> None:
    message = _message(machine)
    match machine.stack[-1:]:
        case [AgentWait() as agent]:
            if text(message).strip():
                agent.inbound.append(Message("user", text(message)))
        case [Asking(expecting=None)]:
            if not _trigger(machine, message, iter(next(machine.active()).inner)):
                _answer(machine, message)
        case [Asking() as question] if (answer := read_answer(machine, question, message)) is not None:
            _answer(machine, answer)
        case _:
            machine.push(Resolve())
            machine.start_hooks("before __resolve__")


def _answer(machine: Machine, answer: Utterance) -> None:
    if isinstance(question := machine.stack[-1], Asking):
        answer = with_number(answer, question.expecting, machine.locale)
    machine.state.variables["answer"] = answer
    machine.finish(answer)


@stage(Resolve)
def _resolve(machine: Machine, entry: Resolve) -> None:
    if not _trigger(machine, _message(machine), _handlers(machine, "trigger", "label")):
        if unknown := entry.fallback and machine.find("dialog", "__unknown__"):
            _interrupt(machine, unknown)
        else:
            ask_again(machine)


def _trigger(machine: Machine, message: Utterance, dialogs: Iterator[Routine]) -> bool:
    for dialog in dialogs:
        matchers = [machine.evaluate(dialog.heads["trigger"])] if "trigger" in dialog.heads else []
        if "label" in dialog.heads:
            matchers.append(Intent(id=None, match=None, label=machine.evaluate(dialog.heads["label"])))
        try:
            found = matching.match(machine, matchers, message)
        except ScriptRuntimeError as error:
            error.place = dialog.place
            raise
        if found is not None:
            machine.state.variables["message"] = found  # before the guard, which may read its captures
            if machine.applies(dialog):
                _interrupt(machine, dialog)
                return True
            machine.state.variables["message"] = message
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
    return any(equal(one, name) for one in listed(value))


def notify(machine: Machine, event: dict[str, Value]) -> None:
    machine.state.variables["event"] = event
    machine.push(Notify())
    for task in machine.program.headed.get(("task", "event"), ()):
        if _names(machine.evaluate(task.heads["event"]), event["name"]) and machine.applies(task):
            machine.push(Frame(task.key))
            return


@stage(Notify)
def _offer_event(machine: Machine, _: Notify) -> None:
    event = machine.state.variables["event"]
    name = read(event, "name")
    for entry in reversed(machine.stack):
        if isinstance(entry, Awaiting) and entry.event == name and not entry.arrived:
            entry.arrived = event
            return machine.push(Repeat()) if entry is machine.stack[-1] else None
    return _handle(machine, "event", lambda _, names: _names(names, name))


def offer_upload(machine: Machine, kind: str) -> None:
    """The latest `attachment` or `location`."""
    payload = machine.state.variables.get(kind)

    def fits(dialog: Routine, wanted: Value) -> bool:
        if kind == "attachment":
            return _names(wanted, read(payload, "type"))
        radius = dialog.heads.get("radius")
        return not radius or _metres(wanted, payload) <= as_number("radius:", machine.evaluate(radius))

    match machine.stack[-1:]:
        case [AgentWait()]:
            machine.log(logging.INFO, f"an agent takes only text, so the user's {kind} was passed over")
        case [Asking(expecting=wanted)] if _is_atom_of(wanted, read(payload, "type") or kind):
            _answer(machine, matching.utterance(text(read(payload, "url")), type=kind, data=payload))
        case _:
            _handle(machine, kind, fits)


def _is_atom_of(expecting: Value, name: str) -> bool:
    return any(isinstance(one, Atom) and one == name for one in listed(expecting))


def _radians(point: Value) -> list[float]:
    return [math.radians(as_number("location:", read(point, axis))) for axis in ("lat", "lon")]


def _metres(here: Value, there: Value) -> float:
    (lat1, lon1), (lat2, lon2) = _radians(here), _radians(there)
    half = math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    return 2 * EARTH_RADIUS * math.asin(math.sqrt(min(max(half, 0), 1)))

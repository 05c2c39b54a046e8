"""Statements that change what runs next."""

import logging

from cuecard.errors import ScriptRuntimeError, did_you_mean
from cuecard.interpreter import notes, rewind
from cuecard.interpreter.limits import ACTION_STEPS
from cuecard.interpreter.machine import Machine, stage
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.requests import PythonCall
from cuecard.interpreter.state import (
    AgentWait,
    Asking,
    Cancelling,
    Closing,
    Frame,
    Handled,
    Handoff,
    Raise,
    Repairing,
    Requesting,
    Wait,
)
from cuecard.interpreter.values.coerce import as_integer
from cuecard.interpreter.values.types import Atom, Value, plain, text


@builtin(converses=True)
def invoke(machine: Machine, name: str, arguments: Value = None) -> None:
    if dialog := machine.find("dialog", name, arguments):
        machine.start(dialog, arguments)


@builtin(converses=True)
def goto(machine: Machine, name: str, arguments: Value = None) -> None:
    dialog = machine.find("dialog", name, arguments)
    machine.leave(then=(lambda: machine.start(dialog, arguments)) if dialog else None)


@builtin(converses=True, statement=True)
def reset(machine: Machine, name: str = "", arguments: Value = None) -> None:
    dialog = machine.find("dialog", name, arguments) if name else None
    machine.stack.clear()
    machine.ownership.clear()
    if dialog:
        machine.start(dialog, arguments)
    machine.start_root()


@builtin()
def perform(machine: Machine, name: str, arguments: Value = None) -> None:
    version = machine.version
    if ("task", name) not in machine.program.named and name in version.tools and not version.tools[name].idempotent:
        rewind.no_way_back(machine, f"run `{name}`")
    if task := version.mocks.get(name) or machine.find("task", name, arguments):
        machine.start(task, arguments)
    elif ("task", name) in machine.program.named:
        return
    elif name not in version.tools:
        raise ScriptRuntimeError(f"no task named `{name}`{did_you_mean(name, version.tools)}")
    else:
        key = f"{machine.random().getrandbits(128):032x}"
        machine.wait(Requesting.of(PythonCall(name, plain(arguments or {}), key)))


@builtin(converses=True, statement=True)
def continue_(machine: Machine) -> None:
    waits = [at for at, entry in enumerate(machine.stack) if isinstance(entry, Wait)]
    if not waits:
        machine.leave()
        return
    if isinstance(machine.stack[waits[-1]], Repairing):  # a dialog tool ends the loop, whenever it is called
        waits = [next(at for at in waits if isinstance(machine.stack[at], AgentWait))]
    del machine.stack[waits[-1] + 1 :]
    give_up(machine)


def give_up(machine: Machine, result: Value = None) -> None:
    """End the wait on top without what it waited for."""
    if isinstance(machine.stack[-1], Asking):
        machine.state.variables["answer"] = result
    machine.ownership.clear()
    rewind.record(machine, None)
    machine.finish(result)


@builtin(converses=True, statement=True)
def cancel_handoff(machine: Machine, reason: Value = None) -> None:
    if not machine.state.handoff:
        raise ScriptRuntimeError("`cancel_handoff` is for a dialog that an agent has called")
    notes.at_open_question(machine, "cancelled")
    machine.push(Cancelling(text(reason)))


@stage(Cancelling)
def _unwind_handoff(machine: Machine, entry: Cancelling) -> None:
    """Drop the handoff's entries from the top, stopping to run each dialog's own `__cancelled__`."""
    has_run = entry.owned
    if handoff := machine.state.handoff:
        rewind.seal(handoff.answers, "the dialog is being cancelled")
        handoff.before, handoff.kept, handoff.said_before = None, [], []
    while not isinstance(top := machine.stack[-1], Handoff):
        inner = machine.program.routines[top.routine].inner if isinstance(top, Frame) and not has_run else ()
        if handler := machine.first(inner, "__cancelled__"):
            machine.push(Cancelling(entry.reason, owned=True))
            machine.start(handler)
            return
        has_run = isinstance(machine.stack.pop(), Cancelling)
    top.outcome = f"The dialog was cancelled: {entry.reason}" if entry.reason else "The dialog was cancelled"


@builtin(converses=True, statement=True)
def close(machine: Machine) -> None:
    end(machine, "__closed__")


def end(machine: Machine, last_dialog: str) -> None:
    farewell = machine.state.running and machine.find("dialog", last_dialog)
    machine.stop()
    if farewell:
        machine.push(Closing())
        machine.start(farewell)


@stage(Closing)
def _closed(machine: Machine, _: Closing) -> None:
    machine.stop()


@builtin("halt", converses=True, statement=True)
@builtin(converses=True, statement=True)
def stop(machine: Machine) -> None:
    """Unlike `close`, this leaves no reminder behind. What is scheduled for other users is still sent."""
    state = machine.state
    state.scheduled = [due for due in state.scheduled if not isinstance(due.to, Atom) and due.to != state.user_id]
    machine.stop()


@builtin()
def fatal(machine: Machine, message: Value) -> None:
    raise ScriptRuntimeError(text(machine.without_secret_parts(message)))


@stage(Raise)
def _raise(_: Machine, entry: Raise) -> None:
    raise ScriptRuntimeError(entry.message)


@stage(Handled)
def _end_owner(machine: Machine, entry: Handled) -> None:
    machine.state.open_errors = max(0, machine.state.open_errors - 1)
    if entry.owned:
        machine.leave()
    elif not entry.in_root:
        machine.start_root()


@builtin()
def log(machine: Machine, value: Value) -> None:
    machine.spend(ACTION_STEPS // 100)
    machine.log(logging.INFO, text(machine.without_secret_parts(value)))


# The compiler writes these for `repeat`, `random` and `once`. No script can spell their names.


@builtin("%items")
def _items(items: Value) -> list[Value]:
    return [items if isinstance(items, list) else [], 0]


@builtin("%times")
def _times(count: Value) -> list[int]:
    return [as_integer("repeat", count), 0]


@builtin("%random")
def _random(machine: Machine, count: int) -> int:
    return machine.random().randrange(count or 1)


@builtin("%once")
def _once(machine: Machine, count: int) -> int:
    frame: Frame = machine.frame
    visits = machine.state.visits.get(position := f"{frame.routine} {frame.at}", 0)
    machine.state.visits[position] = min(visits + 1, count)
    return visits

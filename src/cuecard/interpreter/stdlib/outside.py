"""Statements that reach beyond the conversation: events and HTTP."""

import logging
from bisect import insort
from functools import partial

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter import rewind
from cuecard.interpreter.effects import Forward
from cuecard.interpreter.limits import ACTION_STEPS
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.requests import HttpCall
from cuecard.interpreter.state import Requesting, Scheduled
from cuecard.interpreter.stdlib.conversions import uuid
from cuecard.interpreter.stdlib.dates import moment
from cuecard.interpreter.values.coerce import duration
from cuecard.interpreter.values.escaping import address, options_or_body, trusted
from cuecard.interpreter.values.secrets import is_from_token, without_parts
from cuecard.interpreter.values.types import Atom, Value, measure, plain, plain_with_origins, text
from cuecard.language.signatures import HTTP_METHODS
from cuecard.redaction import MASK

MAX_SCHEDULED = 1000


@builtin()
def emit(
    machine: Machine, name: Value, payload: Value = None, *, to: Value = None, in_: Value = None, at: Value = None
) -> None:
    state, later = machine.state, in_ is not None or at is not None
    when = machine.time + (duration(in_) or 0) if at is None else moment(at, machine.zone).timestamp()
    if to is None:
        to = Atom("self" if later else "client")
    target = to if isinstance(to, Atom) else text(to)
    measure(payload)
    event = {"name": text(name), "payload": plain_with_origins(payload), "sender": state.user_id}
    due = Scheduled(when, target, event, when - machine.time)
    machine.spend(ACTION_STEPS)
    rewind.no_way_back(machine, "sent an event")
    if not later and not is_self(target):
        send_event(machine, due)
        return
    if len(state.scheduled) >= MAX_SCHEDULED:
        raise ScriptRuntimeError(f"a conversation can have at most {MAX_SCHEDULED} scheduled events")
    insort(state.scheduled, due, key=lambda scheduled: scheduled.at)
    if later:
        state.variables["schedule_id"] = due.id = uuid(machine)


def is_self(target: Value) -> bool:
    return isinstance(target, Atom) and target == "self"


def send_event(machine: Machine, due: Scheduled) -> None:
    """Send an event to anyone but this conversation."""
    if not isinstance(due.to, Atom):
        event = machine.version.masked(plain(without_parts(due.event, is_from_token, MASK)))
        machine.effects.append(Forward(text(due.to), event, machine.state.hops + 1))
    elif due.to == "client":
        machine.act("event", {"name": due.event["name"], "payload": due.event["payload"]})
    else:
        machine.log(logging.INFO, f"there is no :{due.to} here, so the event `{due.event['name']}` went nowhere")


@builtin()
def cancel_emit(machine: Machine, id: Value) -> None:
    rewind.no_way_back(machine, "withdrawn an event")
    machine.state.scheduled = [due for due in machine.state.scheduled if not due.id or due.id != id]


@builtin()
def trust_url(value: Value) -> str:
    return trusted(value)


def _fetch(method: str, machine: Machine, url: Value, options: Value = None) -> None:
    call = HttpCall(method.upper(), address(url), options_or_body(options))
    if method != "get":
        rewind.no_way_back(machine, "sent a request")
    machine.wait(Requesting.of(call))


for _method in HTTP_METHODS:
    builtin(f"http_{_method}")(partial(_fetch, _method))

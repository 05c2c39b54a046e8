"""The interpreter. It does no I/O: it changes a state, and lists effects for the driver."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from random import Random
from time import monotonic, thread_time
from typing import Any, TypeVar

from cuecard.actions import action
from cuecard.conversations.transcript import line
from cuecard.errors import Location, ScriptRuntimeError
from cuecard.events import Acted
from cuecard.interpreter.constants import constant_value
from cuecard.interpreter.effects import Effect, Log
from cuecard.interpreter.execution import execute
from cuecard.interpreter.program import Version
from cuecard.interpreter.registry import BUILTINS
from cuecard.interpreter.schemas import Contract
from cuecard.interpreter.state import (
    AnyEntry,
    Closing,
    Frame,
    Handled,
    Handoff,
    Stage,
    State,
    TaskTool,
    Variables,
    Wait,
    values_in,
)
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.paths import sole, written
from cuecard.interpreter.values.types import Value, measure, plain, text, truthy
from cuecard.language.ir import Routine
from cuecard.understanding.locales import localized

MAX_STEPS = 2_000_000
"""A step is a pass of a loop, or the start of a routine or a return to one."""
GRACE_STEPS = 20_000
"""What is left, past that, for `__error__`."""
MAX_SECONDS = 20
"""Of processor time between two waits, since one step can do much work."""
SLICE_SECONDS = 0.001
"""How long a script runs before the other conversations on its event loop get their turn."""
MAX_STACK = 1000
GRACE_STACK = 20
ACTION_STEPS = 1000
"""What an action or a request counts for, so that a runaway script neither floods the user nor a back end."""

F = TypeVar("F", bound=Callable[..., None])
STAGES: dict[type[Stage], Callable[[Machine, Any], None]] = {}


def stage(kind: type[Stage]) -> Callable[[F], F]:
    """Register what happens when a stage comes to the top of the stack."""

    def register(function: F) -> F:
        STAGES[kind] = function
        return function

    return register


class Machine:
    builtins = BUILTINS

    def __init__(self, version: Version, state: State, time: float) -> None:
        self.version, self.state, self.time = version, state, time
        self.program, self.stack = version.program, state.stack
        self.effects: list[Effect] = []
        self.result: Value = None
        """What the entry that ended last gives to the one below: a value, or for a task tool a `ScriptRuntimeError`."""
        self.assigned: dict[str, Location] = {}
        """Where each variable was last set."""
        self._measured: Variables = {}
        self._deadline = math.inf
        self.enter(Frame(""), None)

    # Running

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Let the block change the state. An error in it goes to the script's handler, which `advance` then runs."""
        with self._timed():
            try:
                yield
            except ScriptRuntimeError as error:
                self._unwind(error)

    def advance(self) -> Iterator[None]:
        """Run until something waits. Yields after each time slice, so that the caller can do other work."""
        with self._timed():
            resumed = monotonic()
            for _ in self._run():
                if monotonic() - resumed > SLICE_SECONDS:
                    left = self._deadline - thread_time()
                    yield
                    resumed, self._deadline = monotonic(), thread_time() + left

    def _run(self) -> Iterator[None]:
        """Yields at each step."""
        while True:
            try:
                while self.stack and not isinstance(self.stack[-1], Wait):
                    yield from self._move()
                return self._measure_variables()
            except ScriptRuntimeError as fault:
                self._unwind(fault)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """The clock runs only inside this, since the thread also works for other conversations."""
        if outermost := self._deadline == math.inf:
            self._deadline = thread_time() + MAX_SECONDS
        try:
            yield
        finally:
            self._deadline = math.inf if outermost else self._deadline

    def _measure_variables(self) -> None:
        """What is too large to store is dropped. Measuring at each assignment instead would make loops quadratic."""
        frames = [entry for entry in self.stack if isinstance(entry, Frame)]
        for scope in (
            self.state.variables,
            *(frame.locals for frame in frames),
            *(frame.temporaries for frame in frames),
        ):
            for name, value in scope.items():
                if isinstance(value, dict | list) and self._measured.get(name) is not value:
                    try:
                        measure(value)
                    except ScriptRuntimeError as fault:
                        scope[name] = None
                        refusal = ScriptRuntimeError(f"`{name}` cannot be kept: {fault}")
                        refusal.place = self.assigned.get(name)
                        raise refusal from None
                    self._measured[name] = value

    def evaluate(self, routine: Routine, locals: Variables | None = None) -> Value:
        """The value of a guard, an option or a constant, which may call functions but not wait."""
        floor, caller, result = len(self.stack), (self.frame, self.routine), self.result
        self.push(Frame(routine.key, locals=locals or {}))
        try:
            with self._timed():
                while len(self.stack) > floor:
                    if not isinstance(self.stack[-1], Frame):
                        raise ScriptRuntimeError(
                            "a guard, an option or a constant cannot wait; do this in a dialog or a task"
                        )
                    for _ in self._move():
                        pass
            return self.result
        except ScriptRuntimeError as fault:
            fault.place = fault.place or self.place
            raise
        finally:
            del self.stack[floor:]
            self.enter(*caller)
            self.result = result

    def _move(self) -> Iterator[None]:
        try:
            if isinstance(top := self.stack[-1], Frame):
                yield from execute(self, top)
            else:
                assert isinstance(top, Stage)
                STAGES[type(top)](self, self.stack.pop())
        except RecursionError:
            raise ScriptRuntimeError("values, guards or options are nested too deeply here") from None

    def spend(self, steps: int) -> None:
        state, before = self.state, self.state.steps
        state.steps += steps
        if before <= MAX_STEPS < state.steps or state.steps > MAX_STEPS + GRACE_STEPS:
            raise ScriptRuntimeError(
                f"the script took more than {MAX_STEPS:,} steps for one input; does it loop forever?"
            )
        if thread_time() > self._deadline:
            self._deadline += MAX_SECONDS
            state.steps = max(state.steps, MAX_STEPS) + GRACE_STEPS // 2 + 1  # so that there is one reprieve
            raise ScriptRuntimeError(
                f"the script computed for more than {MAX_SECONDS} s without a break; does it loop forever?"
            )

    # The stack

    def push(self, *entries: AnyEntry) -> None:
        excess = len(self.stack) - MAX_STACK
        if excess >= 0 and not (excess < GRACE_STACK and Handled in map(type, [*self.stack, *entries])):
            raise ScriptRuntimeError(
                f"dialogs, tasks and functions are nested more than {MAX_STACK} deep; does one call itself?"
            )
        self.stack += entries

    def wait(self, wait: AnyEntry) -> None:
        """Stop until the driver or the user ends this wait."""
        self.spend(ACTION_STEPS)
        measure(values_in(wait))
        self.push(wait)

    def finish(self, result: Value = None) -> None:
        """End the entry on top, and give the one below its result."""
        self.stack.pop()
        self.result = result

    def start(self, routine: Routine, arguments: Value = None) -> None:
        """Put a dialog or a task on the stack, under the hooks that run before it."""
        if routine.kind == "task" or arguments is not None:
            self.contract(routine.kind, routine.name).enforce("in", {} if arguments is None else arguments)
        self.push(Frame(routine.key, locals={} if arguments is None else {"_args": arguments}))
        if routine.kind == "dialog":
            self.start_hooks(f"before {routine.name}")

    def start_hooks(self, head: str) -> None:
        hooks = [hook for hook in self.program.headed.get(("task", head), ()) if self.applies(hook)]
        self.push(*(Frame(hook.key) for hook in reversed(hooks)))

    def leave(self, result: Value = None, *, then: Callable[[], None] | None = None) -> None:
        """End the frame on top. A dialog is followed by its hooks, and by `then` or, if it was the last, `__root__`."""
        frame = self.stack[-1]
        assert isinstance(frame, Frame)
        routine = self.program.routines[frame.routine]
        if routine.kind in ("task", "function"):
            self.contract(routine.kind, routine.name if routine.kind == "task" else routine.key).enforce("out", result)
        self.finish(result)
        if routine.kind == "dialog":
            if then:
                then()
            elif routine.name != "__root__":
                self.start_root()
            self.start_hooks(f"after {routine.name}")

    def start_root(self) -> None:
        if not self.stack and self.state.running and (root := self.find("dialog", "__root__")):
            self.start(root)

    def active(self, top: int | None = None) -> Iterator[Routine]:
        """The routines on the stack, innermost first."""
        for entry in reversed(self.stack[:top]):
            if isinstance(entry, Frame):
                yield self.program.routines[entry.routine]

    def find(self, kind: str, name: str, arguments: Value = None) -> Routine | None:
        """The first definition of a name whose guard holds: among the active inner dialogs, then at the top level."""
        inner = [one for routine in self.active() for one in routine.inner] if kind == "dialog" else []
        return self.first([*inner, *self.program.named.get((kind, name), ())], name, arguments)

    def first(self, routines: Iterable[Routine], name: str, arguments: Value = None) -> Routine | None:
        return next((one for one in routines if one.name == name and self.applies(one, {"_args": arguments})), None)

    def applies(self, routine: Routine, locals: Variables | None = None) -> bool:
        return routine.guard is None or truthy(self.evaluate(routine.guard, locals))

    def contract(self, kind: str, name: str) -> Contract:
        """What is declared of a task or a dialog, or of the function whose key is given as its name."""
        if (kind, name) not in self.version.contracts:
            declared = self.program.declarations.get((kind, name))
            subject = f"{kind} `{self.program.routines[name].name if kind == 'function' else name}`"
            self.version.contracts[kind, name] = Contract(subject, self.evaluate(declared) if declared else {})
        return self.version.contracts[kind, name]

    # Errors

    def catcher(self) -> tuple[int, Routine | None] | None:
        """How much of the stack survives an error, and the `__error__` that takes it; for a task tool, none."""
        if self.state.steps > MAX_STEPS + GRACE_STEPS:
            return None
        for height in range(len(self.stack), 0, -1):
            match self.stack[height - 1]:
                case TaskTool():
                    return height, None
                case Handled() | Closing():
                    return None
                case Frame(routine=key) if handler := self.first(self.program.routines[key].inner, "__error__"):
                    return height, handler
        handler = self.first(self.program.named.get(("dialog", "__error__"), ()), "__error__")
        return (0, handler) if handler else None

    def _unwind(self, fault: ScriptRuntimeError) -> None:
        place = fault.place or self.place or (self.routine.place if self.routine else None)
        report = f"{place}: {fault}" if place else str(fault)
        self.describe_error(str(fault), place)
        try:
            if not (catcher := self.catcher()):
                raise fault
            height, handler = catcher
            in_root = [routine.name for routine in self.active(1)] == ["__root__"]
            del self.stack[height:]
            self.log(logging.WARNING, report)
            self.result = fault
            if handler:
                self.push(Handled(owned=height > 0, in_root=in_root))
                self.start(handler)
        except ScriptRuntimeError:
            self.log(logging.ERROR, report)
            self.stop(report)

    def describe_error(self, message: str, place: Location | None) -> None:
        self.state.variables["error"] = {"message": message, "file": place and place.file, "line": place and place.line}

    def stop(self, failure: str = "") -> None:
        self.stack.clear()
        self.state.running, self.state.failure, self.state.expires_at = False, self.version.masked(failure), None

    @property
    def place(self) -> Location | None:
        """The call at which the innermost frame stands."""
        for entry in reversed(self.stack):
            if isinstance(entry, Frame):
                routine = self.program.routines[entry.routine]
                return routine.steps[routine.calls[entry.at]].place if entry.at else routine.place
        return None

    # What steps and words see

    def enter(self, frame: Frame, routine: Routine | None) -> None:
        self.frame, self.routine, self.temporaries = frame, routine, frame.temporaries
        self._globals = frame.locals if routine and routine.kind == "function" else self.state.variables

    def scope(self, name: str) -> Variables:
        return self.frame.locals if name[0] == "_" or name in self.frame.locals else self._globals

    def variable(self, name: str) -> Value:
        scope = self.scope(name)
        if name == "bot" and name not in scope:  # not a stored variable, so that it follows `app.yaml`
            return self.version.source.bot | {"tokens": self.version.settings.tokens}
        return scope.get(name)

    def assign(self, name: str, keys: Sequence[Value], value: Value) -> None:
        scope = self.scope(name)
        if keys:
            owned = sole(scope, name)
            value = written(self.variable(name), keys, value, owned=owned)
        scope[name] = value

    def constant(self, name: str) -> Value:
        key = self.locale, name
        if key not in self.version.constants:
            apart = State(f"{self.version.digest} {name}", "", "", "", self.locale)
            self.version.constants[key] = constant_value(Machine(self.version, apart, self.time), name)
        return self.version.constants[key]

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.time, UTC)

    @property
    def locale(self) -> str:
        variables = self.state.variables
        chosen = read(variables.get("conversation"), "locale") or read(variables.get("user"), "locale")
        return text(chosen or self.state.locale or self.version.source.bot["locale"])

    def localized(self, value: Value) -> Value:
        return localized(value, self.locale, self.version.source.bot["locale"])

    def random(self) -> Random:
        self.state.draws += 1
        return Random(f"{self.state.seed} {self.state.draws}")

    def act(self, type: str, payload: Value, *, streamed: bool = False, **fields: Value) -> None:
        """Add an action to the conversation."""
        payload, fields = self.version.masked(plain([payload, fields]))
        self.state.actions += 1
        record = action(self.state.actions, type, payload, self.time, **fields)
        self.effects.append(Acted(record, streamed))
        if record["sender"] == "bot":
            self.overhear(record)
            self.spend(ACTION_STEPS)

    def overhear(self, record: dict[str, Any]) -> None:
        """Note what was said, for the agent that has handed the conversation off."""
        for entry in self.stack:
            if isinstance(entry, Handoff) and (said := line(record)):
                entry.lines.append(said)

    def log(self, level: int, message: str) -> None:
        self.effects.append(Log(level, self.version.masked(message)))

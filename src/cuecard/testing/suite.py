"""A bot's tests, run one by one."""

import time
from collections.abc import Iterable
from contextlib import closing
from itertools import zip_longest

from msgspec import Struct

from cuecard.bots.bot import Bot
from cuecard.errors import Diagnostic, ScriptRuntimeError, UsageError
from cuecard.interpreter.values.types import text
from cuecard.language.ir import Apply, Routine
from cuecard.redaction import redact
from cuecard.testing import builtins  # noqa: F401 - registers them
from cuecard.testing.sandbox import Line, RoutineCoverage, Sandbox
from cuecard.testing.tester import Tester


class Outcome(Struct):
    test: Routine
    seconds: float
    failure: Diagnostic | None
    transcript: str


class Suite:
    """Of `bot`, the tests use the program, the model if `live`, and the back ends if `backends`: never the store."""

    def __init__(
        self, bot: Bot, *, live: bool = False, backends: bool = False, restart: bool = False, max_timers: int = 10_000
    ) -> None:
        if live and restart:
            raise UsageError("a real model does not repeat itself, so --restart-everywhere cannot go with --live")
        self._bot, self._live, self._backends, self._restart = bot, live, backends, restart
        self._version, self._max_timers = bot.versions.current, max_timers
        self._routines = self._version.program.routines = RoutineCoverage(self._version.program.routines)
        self.tests = _in_order(routine for routine in self._routines.values() if routine.kind == "test")

    def run(self, test: Routine) -> Outcome:
        started = time.perf_counter()
        sandbox, error = self._attempt(test, restarting=False)
        if self._restart and not error:
            plain, (sandbox, error) = sandbox, self._attempt(test, restarting=True)
            if difference := error or _difference(plain, sandbox):
                error = ScriptRuntimeError(f"only when restarted at every step: {difference}")
                error.place = getattr(difference, "place", None)
        failure = None
        if error:
            place = error.place or test.place
            excerpt = self._version.source.excerpt(place)
            failure = Diagnostic(place, "test", self._redacted(str(error)), excerpt=excerpt)
        transcript = self._redacted("\n".join(map(_shown, sandbox.lines)))
        return Outcome(test, time.perf_counter() - started, failure, transcript)

    def unreached(self) -> list[Routine]:
        """The dialogs that no test has run so far."""
        dialogs = (routine for routine in self._routines.values() if routine.kind == "dialog")
        return _in_order(dialog for dialog in dialogs if dialog.key not in self._routines.reached)

    def _attempt(self, test: Routine, *, restarting: bool) -> tuple[Sandbox, ScriptRuntimeError | None]:
        outage = any(isinstance(step, Apply) and step.name == "model_fails" for step in test.steps)
        sandbox = Sandbox(self._bot, live=self._live and not outage, backends=self._backends, restarting=restarting)
        with closing(sandbox.bot.database):
            try:
                Tester(sandbox, self._max_timers).run(test)
            except ScriptRuntimeError as error:
                return sandbox, error
        return sandbox, None

    def _redacted(self, report: str) -> str:
        for name, secret in self._version.secrets.items():
            report = redact(report, [secret], f"<{name}>")
        return report


def _in_order(routines: Iterable[Routine]) -> list[Routine]:
    return sorted(routines, key=lambda routine: routine.place)


def _difference(plain: Sandbox, restarted: Sandbox) -> str:
    for before, after in zip_longest(_repeatable(plain), _repeatable(restarted)):
        if before != after:
            was, now = (
                f"`{line.kind}: {line.text}` {text(line.data)}" if line else "the end" for line in (before, after)
            )
            return f"the transcript has {now} in place of {was}"
    return "" if plain.requests == restarted.requests else "the model is sent other messages"


def _repeatable(sandbox: Sandbox) -> list[Line]:
    """All but the results of the memory tools, which hold random ids and the real time."""
    return [line for line in sandbox.lines if not (line.kind == "result" and line.data.startswith("memory_"))]


def _shown(line: Line) -> str:
    said = line.text
    if line.kind in ("call", "event") and line.data:
        said += f" {text(line.data)}"
    elif line.kind == "bot":
        said += "".join(f" [{title}]" for title in line.quick_replies)
    return f"{line.kind:>8}: " + f"\n{'':10}".join(said.splitlines())

"""The interpreter of a `test` block, which plays the user.

What the user does is put off until the test next looks at the bot, so that the model's replies can be scripted after
the message that they answer, where they read best.
"""

from collections import Counter
from collections.abc import Callable, Coroutine
from datetime import tzinfo
from functools import partial
from typing import Any, NoReturn

from msgspec.structs import replace

from cuecard import blocking
from cuecard.conversations.rights import Caller, Customer
from cuecard.conversations.service import ConversationService, Identity
from cuecard.errors import CuecardError, Location, ScriptRuntimeError, UsageError
from cuecard.events import Emit
from cuecard.interpreter.limits import ACTION_STEPS
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.registry import BUILTINS, TEST_BUILTINS
from cuecard.interpreter.state import AnyEntry, State
from cuecard.interpreter.values.coerce import shown
from cuecard.interpreter.values.types import Value, plain, text
from cuecard.language.ir import Routine
from cuecard.testing.sandbox import Kind, Line, MissingMock, Sandbox
from cuecard.understanding.locales import canonical

CONVERSATION_ID = "test-conversation"


class Tester(Machine):
    def __init__(self, sandbox: Sandbox, max_timers: int) -> None:
        super().__init__(sandbox.bot.versions.current, State("test", "test", "test", "web"), sandbox.time)
        refused = {
            name: replace(builtin, function=partial(_refuse, name.removeprefix("%")))
            for name, builtin in BUILTINS.items()
            if builtin.signature.converses or name in ("remember", "forget", "KV.put")
        }
        self.builtins = BUILTINS | refused | TEST_BUILTINS
        self.sandbox, self.chat = sandbox, sandbox.bot.conversation(CONVERSATION_ID, user_id="test")
        self.status, self._max_timers = self.chat.status, max_timers
        self.operator: str | None = None
        self.claimed: set[int] = set()
        """The positions of the lines that were expected."""
        self._put_off: list[tuple[Location | None, Callable[[], object]]] = []
        self._passed = Counter[str]()
        self._fresh, self._since = True, 0

    def run(self, test: Routine) -> None:
        """Raise a `ScriptRuntimeError` unless the test passes."""
        self._name_customer(test)
        self.evaluate(test)
        self.catch_up(test.place)
        if self.sandbox.replies:
            _fail("the model was never asked for this reply", self.sandbox.replies[0][0])
        for at, line in enumerate(self.sandbox.lines):
            if line.kind == "error" and at not in self.claimed and not self.sandbox.live:
                message = f"the tool `{line.data}` failed; if it should, add `expect_result`"
                if "__" in line.data:
                    message += f' (fake a server\'s tool with `mock_tool "{line.data}", RESULT`)'
                _fail(message, test.place)

    def _name_customer(self, test: Routine) -> None:
        """Take the options in the test's head. The conversation is not stored until the test first uses it."""
        given = {"user": "test"} | {option: self.evaluate(head) for option, head in test.heads.items()}
        claims = plain(given.pop("claims", None))
        for option, value in given.items():
            if type(plain(value)) not in (str, int, type(None)):
                _fail(f"a test's `{option}:` is a text or nil, not {shown(value)}", test.place)
        texts = {option: text(value) for option, value in given.items() if value is not None}
        locale, timezone = canonical(texts.get("locale", "")), texts.get("timezone")
        if "locale" in texts and not locale:
            _fail(f'a locale looks like "nl" or "en_US", not {shown(given["locale"])}', test.place)
        try:
            self.chat = self.sandbox.bot.conversation(
                CONVERSATION_ID, user_id=texts.get("user"), locale=locale, timezone=timezone
            )
        except UsageError as error:
            _fail(str(error), test.place)
        self.state.locale, self.state.timezone = locale, timezone
        if claims is not None:
            self._sign_in(Identity(CONVERSATION_ID, texts.get("user"), "web", locale, timezone), claims, test)

    def _sign_in(self, identity: Identity, claims: Value, test: Routine) -> None:
        """Open the conversation as the server does for a customer with a token."""
        if not isinstance(claims, dict):
            _fail(f"a test's `claims:` is a map, not {shown(claims)}", test.place)
        if identity.user_id is None:
            _fail("a visitor has no `claims:`; leave out `user: nil`", test.place)
        caller = Caller(trusted=True, customer=Customer(identity.user_id, claims))
        blocking.run(ConversationService(self.sandbox.bot).open(caller, identity, start_in=0))

    # Acting

    def later(self, work: Callable[[], object]) -> None:
        self.spend(ACTION_STEPS)
        self._put_off.append((self.place, work))

    def send(self, type: str, payload: Value) -> None:
        self.later(partial(self._provoke, self._drive, self.chat.deliver_async, type, plain(payload)))

    def operate(self, act: Callable[..., Coroutine[Any, Any, object]], *arguments: Any) -> None:
        if (name := self.operator) is None:
            raise ScriptRuntimeError('no operator has the conversation; first add `operator_takes_over "NAME"`')

        def as_operator(on_event: Emit) -> Coroutine[Any, Any, object]:
            return act(self.chat.operator(name, on_event=on_event), *arguments)

        self.later(partial(self._provoke, self._drive, as_operator))

    def let_pass(self, seconds: float, shown: str) -> None:
        self.time += seconds
        self.later(partial(self._provoke, self._sleep, self.time, shown))

    def _provoke(self, act: Callable[..., object], *arguments: Any) -> None:
        self._start()
        if self._fresh:
            self._fresh, self._since = False, len(self.sandbox.lines)
        act(*arguments)

    def _start(self) -> None:
        if not self.status.exists:
            self._fresh = False
            self._drive(self.chat.start_async)

    def _sleep(self, until: float, shown: str) -> None:
        self.sandbox.lines.append(Line("pause", shown))
        for _ in range(self._max_timers + 1):
            if self.status.wake_at is None or self.status.wake_at > until:
                self.sandbox.time = until
                return
            self.sandbox.time = max(self.sandbox.time, self.status.wake_at)
            self._drive(self.chat.wake_async)
        raise ScriptRuntimeError(f"more than {self._max_timers:,} timers fire during this pause; make it shorter")

    def _drive(self, act: Callable[..., Coroutine[Any, Any, object]], *arguments: Any) -> None:
        # The blocking calls report events on this thread, out of step with the lines that the bot adds on its own.
        blocking.run(act(*arguments, on_event=self.sandbox.note))
        self.status = self.chat.status
        if self.status.failure:
            raise ScriptRuntimeError(f"the bot stopped on an error at {self.status.failure}")

    def catch_up(self, place: Location | None = None) -> None:
        """Do all that was put off. A failure points at the statement that led to it."""
        work, self._put_off, self._fresh = [*self._put_off, (place or self.place, self._start)], [], True
        for place, step in work:
            try:
                step()
            except (MissingMock, CuecardError) as error:
                _fail(str(error), place)
        for name in self.state.variables.keys() & self.status.variables:
            _fail(f"`{name}` is the bot's, and a test only reads it; name the test's own `_{name}`", place)

    # Looking

    def unseen(self, *kinds: Kind) -> list[int]:
        """The positions of these lines since the user last acted, less those that an expectation has passed."""
        self.catch_up()
        start = max(self._since, self._passed[kinds[0]])
        return [at for at, line in enumerate(self.sandbox.lines[start:], start) if line.kind in kinds]

    def expect(self, what: str, fits: Callable[[Line], object], *kinds: Kind) -> None:
        for at in self.unseen(*kinds):
            if fits(self.sandbox.lines[at]):
                self._passed[kinds[0]] = at + 1
                return self.claimed.add(at)
        raise ScriptRuntimeError(f"expected {what}")

    def latest(self, kind: Kind) -> list[Line]:
        """These lines since the user last acted."""
        self.catch_up()
        return [line for line in self.sandbox.lines[self._since :] if line.kind == kind]

    def variable(self, name: str) -> Value:
        if self.scope(name) is not self.state.variables or name in self.state.variables or name == "bot":
            return super().variable(name)
        self.catch_up()
        return self.status.variables.get(name)

    @property
    def locale(self) -> str:
        return self._as_bot().locale

    @property
    def zone(self) -> tzinfo:
        return self._as_bot().zone

    def _as_bot(self) -> Machine:
        return Machine(self.version, replace(self.state, variables=self.status.variables), self.time)

    def wait(self, wait: AnyEntry) -> None:
        raise ScriptRuntimeError("only the bot can make a request, not its test")


def _refuse(name: str, *_: Value, **__: Value) -> None:
    raise ScriptRuntimeError(f"only the bot can use `{name}`, not its test")


def _fail(message: str, place: Location | None) -> NoReturn:
    raise ScriptRuntimeError(message, place) from None

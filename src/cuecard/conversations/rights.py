"""What a caller may see and do, as a value."""

import math
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from cuecard.actions import Action, NoteAction, TagAction, TakeoverAction, UserEvent
from cuecard.payloads import UserEventPayload
from cuecard.storage.conversations import ConversationRow

_UNGUESSABLE = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I | re.A)


class Customer(Struct, frozen=True):
    """Someone who has signed in to the company's site, as their verified token describes them."""

    user_id: str
    claims: dict[str, Any]


class Caller(Struct, frozen=True):
    """A trusted caller is the company's own program. Any other has a visitor's rights, also one who has signed in."""

    trusted: bool
    visitor: str = ""
    """The pseudonym of a visitor's address, against which their conversations' tokens count."""
    customer: Customer | None = None
    operator: str | None = None
    """The name in an operator's token. An operator has the rights of `takeover`, and not a visitor's."""
    expires_at: float = math.inf
    """When the token that they came with runs out, and with it whatever they are following."""

    @property
    def user_id(self) -> str | None:
        return self.customer.user_id if self.customer else None

    @property
    def has_expired(self) -> bool:
        return time.time() >= self.expires_at

    def may_open(self, row: ConversationRow) -> bool:
        """A customer has only their own conversations, and one that was opened with a token is closed to visitors."""
        if self.operator:
            return False
        if self.customer:
            return row.user_id == self.customer.user_id
        return self.trusted or row.claims is None

    def may_name(self, id: str) -> bool:
        """A visitor's id is their password. A store can also hold conversations that a program called `1` or `demo`."""
        return id.isprintable() and (self.trusted or bool(_UNGUESSABLE.fullmatch(id)))

    def may_see(self, action: Action) -> bool:
        """An event may come from a back end, and be for the bot alone."""
        if self.operator and isinstance(action, TakeoverAction | NoteAction | TagAction):
            return True
        return self.trusted or not (action.visibility == "internal" or isinstance(action, UserEvent))


TRUSTED, VISITOR = Caller(trusted=True), Caller(trusted=False)
OPERATOR = Caller(trusted=False, operator="any")


def was_offered(event: UserEventPayload, actions: Iterable[Action]) -> bool:
    """Whether the bot has shown a visitor a button that sends exactly this event."""
    shown = [action for action in actions if action.sender == "bot" and VISITOR.may_see(action)]
    buttons = [button for action in shown for button in _typed_buttons(action["payload"])]
    buttons += [button for action in shown if action.type == "template" for button in _buttons(action["payload"])]
    offered = [(button.get("event"), button.get("payload")) for button in buttons]
    return event.sender is None and (event.name, event.payload) in offered


def _typed_buttons(shown: Any) -> Iterator[dict[str, Any]]:
    """What `event(...)` has made, wherever it stands, since a script can show content of its own making."""
    if isinstance(shown, dict):
        if shown.get("type") == "event":
            yield shown
        shown = list(shown.values())
    for part in shown if isinstance(shown, list) else ():
        yield from _typed_buttons(part)


def _buttons(template: dict[str, Any]) -> list[dict[str, Any]]:
    """The maps that stand where a template has its buttons, and so need no `type`. Elsewhere a map may be user data."""
    cards = [template, *_maps(template.get("card")), *_maps(template.get("elements"))]
    buttons = [button for card in cards for key in ("buttons", "default_action") for button in _maps(card.get(key))]
    for widget in _maps(template.get("input_method")):
        if widget.get("type") == "closed":
            buttons += [button for settings in _maps(widget.get("payload")) for button in _maps(settings.get("button"))]
    return buttons


def _maps(value: Any) -> list[dict[str, Any]]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]

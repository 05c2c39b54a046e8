"""What a caller may see and do, as a value."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from cuecard.actions import Action, UserEvent
from cuecard.payloads import UserEventPayload

_UNGUESSABLE = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I | re.A)


class Caller(Struct, frozen=True):
    """A trusted caller is the operator's own program. Any other is an anonymous visitor."""

    trusted: bool
    visitor: str = ""
    """The pseudonym of a visitor's address, against which their conversations' tokens count."""

    def may_name(self, id: str) -> bool:
        """A visitor's id is their password. A store can also hold conversations that a program called `1` or `demo`."""
        return id.isprintable() and (self.trusted or bool(_UNGUESSABLE.fullmatch(id)))

    def may_see(self, action: Action) -> bool:
        """An event may come from a back end, and be for the bot alone."""
        return self.trusted or not (action.visibility == "internal" or isinstance(action, UserEvent))


TRUSTED, VISITOR = Caller(trusted=True), Caller(trusted=False)


def was_offered(event: UserEventPayload, actions: Iterable[Action]) -> bool:
    """Whether the bot has shown a visitor a button that sends exactly this event."""
    shown = [action["payload"] for action in actions if action.sender == "bot" and VISITOR.may_see(action)]
    return event.sender is None and _has_button(shown, event)


def _has_button(shown: Any, event: UserEventPayload) -> bool:
    if isinstance(shown, dict):
        if (shown.get("type"), shown.get("event"), shown.get("payload")) == ("event", event.name, event.payload):
            return True
        shown = list(shown.values())
    return isinstance(shown, list) and any(_has_button(part, event) for part in shown)

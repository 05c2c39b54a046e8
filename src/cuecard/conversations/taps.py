"""One tap is one action: telling a stale or second tap from one that the conversation may take."""

from collections.abc import Sequence
from itertools import dropwhile

from cuecard.actions import Action, UserEvent
from cuecard.conversations.rights import VISITOR
from cuecard.errors import StaleTapError
from cuecard.inputs import EventInput, Input, OperatorInput, is_postback

_CONTENT = ("text", "media", "location", "contact", "template")


def is_button(tap: Input) -> bool:
    """A card's button stays usable. A quick reply or a widget answers once."""
    return isinstance(tap, EventInput) or is_postback(tap)


def check_answer(asked: int, later: Sequence[Action], waiting: Sequence[Input]) -> None:
    """Refuse an answer to action `asked`, given the `later` actions and the inputs that are `waiting` in the inbox."""
    seen = [input.seen for input in waiting if not isinstance(input, EventInput | OperatorInput)]
    seen += [_seen(action) for action in later if action.sender == "user" and not isinstance(action, UserEvent)]
    if any(one >= asked for one in seen):
        raise StaleTapError(f"action {asked} has been answered already")
    shown = dropwhile(_is_widget, filter(_is_shown, later))  # a question's widgets follow its text
    if any(_is_widget(action) or action["payload"].get("quick_replies") for action in shown):
        raise StaleTapError(f"another question has replaced that of action {asked}")


def check_button(tap: Input, unseen: Sequence[Action], waiting: Sequence[Input], *, busy: bool) -> None:
    """Refuse a button's tap if its sender has not been shown what came of the same tap before."""
    since = list(dropwhile(lambda action: not _is_same(action, tap), unseen))
    is_waiting = any(_is_same(input, tap) for input in waiting)
    if is_waiting or (since and (busy or any(map(_is_shown, since)))):
        raise StaleTapError("this button has just been pressed")


def _seen(action: Action) -> int:
    return action.id - 1 if action.seen is None else action.seen


def _is_same(earlier: Action | Input, tap: Input) -> bool:
    return earlier.type == tap.type and earlier.payload == tap.payload


def _is_shown(action: Action) -> bool:
    return action.sender == "bot" and action.type in _CONTENT and VISITOR.may_see(action)


def _is_widget(action: Action) -> bool:
    return bool(action["payload"].get("template_type") == "input_method")

"""Passing what a turn reports to those who watch its conversation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from cuecard.conversations.engine import Status
from cuecard.events import Acted, Event, Reset, Text

Update: TypeAlias = Event | Status
Listener: TypeAlias = Callable[[Update], None]


class PubSub:
    """Within one process. Listeners are called on the event loop, and never block or raise."""

    def __init__(self) -> None:
        self._listeners: dict[str, dict[Listener, bool]] = {}
        self._drafts: dict[str, list[str]] = {}
        """The provisional text of each reply under way. This and the next are for subscribers who come late."""
        self._failing: set[str] = set()
        self.stamps: dict[str, int] = {}
        """For each conversation with subscribers, the stamp of the last commit whose status they have had."""

    @contextmanager
    def subscribe(self, id: str, listener: Listener, *, live: bool = True) -> Iterator[None]:
        """Hear each `Status` of a conversation. A turn that starts while a `live` subscriber is there also streams."""
        listeners = self._listeners.setdefault(id, {})
        listeners[listener] = live
        if id in self._failing:
            listener(Status("error"))
        if id in self._drafts:
            listener(Text("".join(self._drafts[id])))
        try:
            yield
        finally:
            del listeners[listener]
            if not listeners:
                del self._listeners[id]
                self.stamps.pop(id, None)

    def streams(self, id: str) -> bool:
        return any(self._listeners.get(id, {}).values())

    def publish(self, id: str, update: Update) -> None:
        match update:
            case Text(text):
                self._drafts.setdefault(id, []).append(text)
            case Reset() | Acted(streamed=True):
                self._drafts.pop(id, None)
            case Status(state):
                self._drafts.pop(id, None)
                self._failing.discard(id)
                if update.stamp is not None and id in self._listeners:
                    self.stamps[id] = update.stamp
                if state == "error":
                    self._failing.add(id)
        for listener in self._listeners.get(id, ()):
            listener(update)

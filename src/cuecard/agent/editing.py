"""The history as a list of dicts that programs may hold on to and edit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cuecard.agent.history import History
from cuecard.agent.tools import failure
from cuecard.messages import Message, with_unique_ids
from cuecard.records import Record, recorded


class AgentPrompt(Record):
    """A system message that an agent made of its own `system_prompt`. Another agent puts its own in its place."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        super().__init__(role="system", content=text)
        object.__setattr__(self, "_text", text)

    def __reduce__(self) -> tuple[Any, ...]:
        return AgentPrompt, (self._text,), None, None, iter(self.items())


def starts_with_agent_prompt(records: Sequence[Mapping[str, Any]]) -> bool:
    """One that has been edited is the program's own."""
    return any(isinstance(first, AgentPrompt) and first.content == first._text for first in records[:1])


class Editable:
    """`records` follows a history and passes edits back. An agent whose messages nobody asks for never has one."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self._unedited: list[Record] = []
        self._shown: list[Message] = []
        self._revision: tuple[History, int] | None = None

    def show(self, history: History, *, prompted: bool) -> None:
        """Catch up with the history, unless that would overwrite an edit. If `prompted`, it starts with the agent's."""
        if self._revision == (history, history.revision) or self.edited:
            return
        kept = len(self._shown) if self._extends(history) else 0
        new = [message.to_record() for message in history.messages[kept:]]
        if prompted and new and not kept:
            new[0] = AgentPrompt(history.messages[0].text)
        self.records[kept:], self._unedited[kept:] = new, recorded(new)
        self._shown, self._revision = list(history.messages), (history, history.revision)

    @property
    def edited(self) -> bool:
        return self.records != self._unedited

    def apply(self, history: History) -> None:
        """Put the edit into the history, ahead of the messages that the editor has not seen."""
        known = dict(enumerate(zip(self._unedited, self._shown, strict=True)))
        edited = [
            known[at][1] if at in known and known[at][0] == record else Message.from_record(record)
            for at, record in enumerate(self.records)
        ]
        unseen = history.messages[len(self._shown) :] if self._extends(history) else []
        history.replace(_paired([*edited, *unseen]))
        self.clear()

    def clear(self) -> None:
        self.records[:], self._unedited, self._shown = [], [], []

    def _extends(self, history: History) -> bool:
        return history.messages[: len(self._shown)] == self._shown


def _paired(messages: Iterable[Message]) -> list[Message]:
    """The messages as providers accept them: each call directly followed by its result, and no result without one.

    Only the last round may stay open.
    """
    rounds: list[tuple[Message, list[Message]]] = []
    for message in messages:
        if message.role != "tool":
            rounds.append((message, []))
        elif rounds:
            rounds[-1][1].append(message)
    paired: list[Message] = []
    taken: set[str] = set()
    for number, (written, results) in enumerate(rounds, 1):
        paired.append(message := with_unique_ids(written, taken))
        for call, written_call in zip(message.calls, written.calls, strict=True):
            taken.add(call.id)
            result = next((result for result in results if result.call_id == written_call.id), None)
            if result:
                results.remove(result)
                paired.append(result if result.call_id == call.id else Message("tool", result.content, call_id=call.id))
            elif number < len(rounds) or results:
                paired.append(failure(call, "the result is no longer in the history"))
    return paired

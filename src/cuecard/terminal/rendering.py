"""What the events of a turn look like, be it an agent's or a bot's."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from cuecard.actions import Action, ContentAction, RepairAction, TakeoverAction, TextAction
from cuecard.events import Acted, Called, Compacting, Done, Emit, Event, Reset, Returned, Text, Thinking
from cuecard.messages import attributed
from cuecard.models.repair import REPAIR_TOOLS
from cuecard.payloads import Fields, SourcePayload
from cuecard.records import Record
from cuecard.terminal.console import Console
from cuecard.terminal.text import Quoting, excerpt

_REPAIR_TOOLS = {spec.name for spec in REPAIR_TOOLS}
_PLAY_OPERATOR = "(to play the operator, type /reply TEXT or /release)"


@contextmanager
def turn(console: Console) -> Iterator[Emit]:
    """Gives the function that shows a turn's events. Text that the turn did not get to store is dropped."""
    console.spinner_start("Working")
    try:
        yield partial(_show, console)
    finally:
        console.view.end_stream(void=True)
        console.spinner_stop()


def _show(console: Console, event: Event) -> None:
    if not isinstance(event, Text | Thinking):
        console.view.end_stream(void=isinstance(event, Reset))
    match event:
        case Text(text=text):
            console.view.activity = "Working"
            console.stream_as(text, "assistant")
        case Thinking(text=text):
            console.view.activity = "Working"
            console.stream_as(text, "thinking", "Thinking")
        case Called(name=name) | Returned(name=name, failed=False) if name in _REPAIR_TOOLS:
            pass  # the action that follows says what came of it
        case Acted(action=RepairAction(payload=repair)):
            console.add_message(
                "[repair]", _line(repair.kind.replace("_", " "), repair.detail, between=": "), role="tool"
            )
        case Acted(action=TakeoverAction(payload=change)) if change.change == "queued":
            console.add_message("[transfer]", _line(change.reason, _PLAY_OPERATOR), role="tool")
        case Acted(action=TakeoverAction(payload=change)):
            console.add_message(f"[{change.change.replace('_', ' ')}]", change.name or "no operator came", role="tool")
        case Acted(action=TextAction(operator=str(name), payload=payload)):
            console.add_message(attributed(name, payload.message), role="content")
        case Called(name=name, arguments=arguments, handoff=handoff):
            call = f"{name} {excerpt(as_json(arguments), 120)}" if arguments else name
            console.add_message("[handoff]" if handoff else "[tool]", call, role="tool")
            console.spinner_start("Running tools")
        case Returned(name=name, handoff=True):
            console.add_message("[back from]", name, role="tool")
        case Returned(name=name, content=content):
            failed = event.failed or re.match(r"error:|\[error", content, re.I)
            console.add_message("[error]" if failed else "[done]", f"{name}: {excerpt(content, 80)}", role="tool")
            console.spinner_start("Working")
        case Compacting():
            console.spinner_start("Compacting")
        case Acted(action=action, streamed=False) if action.sender == "bot":
            for role, text in _described(action):
                console.add_message(text, role=role)
        case Acted(action=TextAction(payload=payload)):  # its text has been streamed
            for source in payload.sources:
                console.add_message(_source(source), role="content")
        case Done(message=message):
            for record in message.sources:
                console.add_message(_source(record), role="content")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def buttons(action: Action) -> list[Fields]:
    """All the buttons of an action."""
    cards = _cards(action.payload) if isinstance(action, ContentAction) and action.type == "template" else []
    return [button for card in cards for button in _maps(card.buttons)]


def _described(action: Action) -> Iterator[tuple[str, str]]:
    """An action as messages, each with its role. Pacing and side effects have none."""
    match action:
        case TextAction():
            parts = action.payload.message_parts
            yield "assistant", Quoting(parts) if parts else action.payload.message
            yield from (("content", _source(source)) for source in action.payload.sources)
        case ContentAction():
            yield from _content(action.type, action.payload)
        case _:
            return
    if choices := _choices(action.payload.quick_replies):
        yield "choice", choices


def _source(source: SourcePayload | Record) -> str:
    """The whole address is shown, which terminals make a link."""
    return f"[source] {source.title}: {source.url or source.source}"


def _content(type: str, payload: Fields) -> Iterator[tuple[str, str]]:
    match type:
        case "media":
            yield "content", _line(f"[{payload.get('kind')}]", payload.caption or payload.alt, payload.get("url"))
        case "location":
            yield "content", f"[location] {payload.get('lat')}, {payload.get('lon')}"
        case "contact":
            yield "content", f"[contact] {as_json(payload)}"
        case "template" if widget := _maps([payload.input_method]):
            config = _maps([widget[0].get("payload"), Fields()])[0]
            yield "choice", _line(f"[{widget[0].get('type')}]", config.caption, _choices(config.get("items")))
        case "template":
            for card in _cards(payload):
                if heading := _line(*map(card.get, ["text", "title", "subtitle", "image_url"]), between="\n"):
                    yield "content", heading
                if choices := _choices(card.buttons):
                    yield "choice", choices


def _choices(offered: Any) -> str:
    shown = []
    for item in offered if type(offered) is list else ():
        choice = item if isinstance(item, dict) else {"title": item}
        target = choice.get("url") or (choice.get("payload") if choice.get("type") == "phone_number" else None)
        shown.append(f"[{_line(choice.get('title'), target, between=': ')}]")
    return " ".join(shown)


def _cards(template: Fields) -> list[Fields]:
    """The template itself, and the cards in it."""
    return [template, *_maps([template.card]), *_maps(template.elements)]


def _maps(values: Any) -> list[Fields]:
    """A script can put any value in a template."""
    return [value for value in values if isinstance(value, Fields)] if isinstance(values, list) else []


def _line(*parts: object, between: str = " ") -> str:
    return between.join(str(part) for part in parts if part not in (None, False, "") or type(part) is int)

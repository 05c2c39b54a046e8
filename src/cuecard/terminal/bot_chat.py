"""A conversation with a bot at the console."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import partial

from cuecard.actions import Action
from cuecard.conversations.conversation import Conversation
from cuecard.conversations.engine import Status
from cuecard.errors import UsageError
from cuecard.events import Acted, Emit, Event
from cuecard.payloads import POSTBACK
from cuecard.terminal import rendering
from cuecard.terminal.console import Console

Step = Callable[..., Awaitable[list[Action]]]

POLL_SECONDS = 0.5


async def talk(chat: Conversation, console: Console, *, as_json: bool) -> Status:
    """Go on until the bot closes or the user leaves. Timers fire while the user is silent."""
    step: Step = chat.start_async
    reading: asyncio.Task[str | None] | None = None
    latest: list[Action] = []
    status: Status | None = None
    async with console.session({}):
        try:
            while True:
                with rendering.turn(console) as show:
                    emit = _print_action if as_json else partial(_show_and_mark, console, show)
                    if status and status.paused:
                        actions, status = await _step_in_takeover(chat, step, status, console, emit)
                    else:
                        actions, status = await step(on_event=emit), await chat.status_async()
                latest = actions or latest
                if status.closed:
                    return status
                reading = reading or asyncio.create_task(console.read())
                until_timer = None if status.wake_at is None else status.wake_at - chat.host.clock()
                await asyncio.wait([reading], timeout=POLL_SECONDS if status.paused else until_timer)
                if not reading.done():
                    step = chat.wake_async
                elif (line := reading.result()) is None:
                    return status
                elif status.paused and line.split()[0] in ("/reply", "/release"):
                    step, reading = partial(_play_operator, chat, line), None
                else:
                    step, reading = _answer(chat, line, latest, console.view.seen), None
        finally:
            if reading:
                reading.cancel()


async def _step_in_takeover(
    chat: Conversation, step: Step, before: Status, console: Console, emit: Emit
) -> tuple[list[Action], Status]:
    """A server on the same store may be writing too, so what is shown is read from there."""
    try:
        await step(on_event=None)
    except UsageError as error:
        console.report(error)
    status = await chat.status_async()
    actions = [action for action in await chat.actions_async(before.actions) if action.id <= status.actions]
    for action in actions:
        emit(Acted(action))
    return [action for action in actions if action.sender == "bot"], status


async def _play_operator(chat: Conversation, line: str, on_event: Emit | None) -> list[Action]:
    operator = chat.operator("Operator", on_event=on_event)
    actions = await operator.take_over_async()
    if line.startswith("/release"):
        return actions + await operator.release_async()
    return actions + await operator.reply_async(line.removeprefix("/reply").strip())


def _show_and_mark(console: Console, show: Emit, event: Event) -> None:
    show(event)
    if isinstance(event, Acted):
        console.view.mark(event.action.id)


def _answer(chat: Conversation, line: str, latest: list[Action], seen: int | None) -> Step:
    """Typing the title of a button that was just shown presses it."""
    shown = [action for action in latest if seen is None or action.id <= seen]
    buttons = [button for action in shown for button in rendering.buttons(action)]
    match next((button for button in buttons if str(button.get("title")).casefold() == line.casefold()), None):
        case {"event": str(name), **rest}:
            return partial(chat.deliver_async, "user_event", {"name": name, "payload": rest.get("payload")}, seen=seen)
        case {"type": "postback", "payload": str(text), "title": title}:
            postback = {"text": text, "input_type": POSTBACK, "title": str(title)}
            return partial(chat.deliver_async, "user_message", postback, seen=seen)
    return partial(chat.send_async, line, seen=seen)


def _print_action(event: Event) -> None:
    if isinstance(event, Acted) and event.action.sender != "user":
        print(json.dumps(event.action.to_dict()), flush=True)

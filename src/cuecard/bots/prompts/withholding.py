"""Keeping out of a prompt the user's own words, when they may be why a provider refuses every request."""

from hashlib import blake2s

from cuecard.bots import transcript
from cuecard.bots.context import ScriptContext
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.state import AgentWait
from cuecard.interpreter.stdlib.remember import decoded
from cuecard.interpreter.values.types import Prompt, Template, Value, texts_in
from cuecard.messages import Message

WITHHELD = "[withheld]"
SHORTEST = 3
MAX_WITHHELD = 100
MAX_ADDED_CHARACTERS = 100
"""A value that holds a user's words, and more than this beside them, is the author's or a back end's."""


async def after_refusal(context: ScriptContext, entry: AgentWait, refused: list[Message]) -> None:
    """Keep refused messages from later prompts. If the next is refused too, the cause may be in the prompt itself."""
    await transcript.leave_out(context, refused)
    state = context.machine.state
    state.refusals += 1
    if state.refusals == 1:
        return
    variables = state.variables | (entry.bindings or {})
    values = texts_in([*map(variables.get, entry.reads), *_interpolated(entry.prompt)])
    values = [value for value in values if value not in context.machine.version.wordings]
    said = [action.payload.text for action in await transcript.recently_said(context)]
    remembered = texts_in([decoded(context.machine, stored) for stored in state.remembered.values()])
    own = {one.casefold() for one in (*said, *remembered) if len(one) >= SHORTEST}
    suspects = [value for value in values if len(value) >= SHORTEST and _is_among(value.casefold(), own)]
    state.withheld = list(dict.fromkeys([*state.withheld, *map(_digest, suspects)]))[-MAX_WITHHELD:]
    entry.outdated = True


def safe_value(machine: Machine, value: Value) -> Value:
    """The value without secrets, and without the texts that are withheld."""
    value = machine.without_secret_parts(value)
    return _without(value, machine.state.withheld) if machine.state.withheld else value


def safe_prompt(machine: Machine, prompt: Prompt) -> Prompt:
    """The same for the values that a script has put into a prompt's text."""
    if not (values := _interpolated(prompt)):
        return prompt
    pieces = list(prompt["text"].pieces)
    pieces[1::2] = safe_value(machine, values)
    return Prompt(prompt, text=Template(pieces))


def _interpolated(prompt: Prompt) -> list[str]:
    template = prompt.get("text")
    return template.pieces[1::2] if isinstance(template, Template) else []


def _is_among(value: str, words: set[str]) -> bool:
    return any(value in one or (len(value) <= len(one) + MAX_ADDED_CHARACTERS and one in value) for one in words)


def _without(value: Value, withheld: list[str]) -> Value:
    if isinstance(value, dict):
        return type(value)({key: _without(item, withheld) for key, item in value.items()})
    if isinstance(value, list):
        return [_without(item, withheld) for item in value]
    return WITHHELD if isinstance(value, str) and _digest(value) in withheld else value


def _digest(string: str) -> str:
    return blake2s(string.encode(), digest_size=8).hexdigest()

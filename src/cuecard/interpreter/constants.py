"""Where a constant's value comes from: a script, a data file or `app.yaml`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuecard.interpreter.stdlib.dates import duration
from cuecard.interpreter.values.types import Intent, Prompt, Value

if TYPE_CHECKING:
    from cuecard.interpreter.machine import Machine

_DURATIONS = ("timeout", "ask_timeout", "delay", "typing_indicator")


def constant_value(machine: Machine, name: str) -> Value:
    """The value of `@name` in the machine's locale, or `None` if there is no such constant."""
    source = machine.version.source

    def translated(data: Value) -> Value:
        data = machine.localized(data)
        if isinstance(data, dict):
            return {key: translated(item) for key, item in data.items()}
        return [translated(item) for item in data] if isinstance(data, list) else data

    if routine := machine.program.constants.get(name):
        value = machine.evaluate(routine)
        if name in _DURATIONS:
            duration(value)  # so that a bad one stops the load
        return Intent(value, id=name) if isinstance(value, Intent) and value.get("id") is None else value
    if name in source.intents:
        return Intent(translated(source.intents[name]), id=name)
    if name == "intents":
        return [machine.constant(intent) for intent in source.intents]
    if name == "prompts":
        return {id: Prompt(translated(fields)) for id, fields in source.data.get(name, {}).items()}
    return translated(source.data.get(name, machine.version.settings.env if name == "env" else None))

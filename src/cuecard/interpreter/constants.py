"""Where a constant's value comes from: a script, a data file or `app.yaml`."""

from collections.abc import Callable

from cuecard.interpreter.environment import Environment
from cuecard.interpreter.values.coerce import duration
from cuecard.interpreter.values.types import Intent, Prompt, Value
from cuecard.language.ir import Routine
from cuecard.language.origins import authored

_DURATIONS = ("timeout", "ask_timeout", "delay", "typing_indicator")


def constant_value(scope: Environment, name: str, evaluate: Callable[[Routine], Value]) -> Value:
    """The value of `@name` in the scope's locale, or `None` if there is no such constant."""
    source = scope.version.source

    def translated(data: Value) -> Value:
        data = scope.localized(data)
        if isinstance(data, dict):
            return {authored(key): translated(item) for key, item in data.items()}
        if isinstance(data, list):
            return [translated(item) for item in data]
        return authored(data) if isinstance(data, str) else data

    if routine := scope.version.program.constants.get(name):
        value = evaluate(routine)
        if name in _DURATIONS:
            duration(value)  # so that a bad one stops the load
        return Intent(value, id=name) if isinstance(value, Intent) and value.get("id") is None else value
    if name in source.intents:
        return Intent(translated(source.intents[name]), id=name)
    if name == "intents":
        return [scope.constant(intent) for intent in source.intents]
    if name == "prompts":
        return {id: Prompt(translated(fields)) for id, fields in source.data.get(name, {}).items()}
    if name == "env" and name not in source.data:
        return scope.version.env
    return translated(source.data.get(name))

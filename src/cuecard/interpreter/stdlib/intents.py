"""Functions that build intents and entities, and find an entity in a text."""

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.matching import extract_entity, patterns
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.values.types import Entity, Intent, Value, text

builtin()(extract_entity)


@builtin()
def intent(*, match: Value = None, label: Value = None, id: Value = None) -> Intent:
    return Intent(id=id, match=_checked(match, label), label=label)


@builtin()
def entity(*, match: Value = None, label: Value = None, return_: Value = None, duckling: Value = None) -> Entity:
    match = _checked(match if duckling is None else f"[{text(duckling)}]", label)
    return Entity({"match": match, "label": label, "return": return_})


def _checked(matcher: Value, label: Value) -> Value:
    if not list(patterns(matcher)) and label is None:
        raise ScriptRuntimeError("an intent or entity needs a pattern in `match:`, or a `label:`")
    return matcher

"""Whether a message is what a trigger or a question is after.

The readers of replies are imported on use, so that a bot which reads none starts no slower for them.
"""

from collections.abc import Callable, Iterator

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.values.types import Capture, Entity, Intent, Utterance, Value, text
from cuecard.interpreter.values.verbatim import from_user
from cuecard.understanding.patterns import Found, Match, Pattern, compile_pattern, reads_as_pattern, search, tokenise
from cuecard.understanding.patterns.states import Kind, Mark, Step
from cuecard.understanding.tokens import Sentence, check_length, fold


def utterance(text: str, **fields: Value) -> Utterance:
    defaults: dict[str, Value] = {"text": text, "type": "text", "data": None, "intent": None, "captures": {}}
    return Utterance(from_user(defaults | fields))


def extract_entity(context: Environment, source: Value, matcher: Value) -> Capture | None:
    sentence = tokenise(text(source), context.locale)
    for one in _each(matcher):
        if found := _find(context, one, sentence):
            entities = [capture for capture in found.captures.values() if isinstance(capture, Found)]
            return _capture(entities[0] if len(entities) == 1 else sentence.text[found.start : found.end], one)
    return None


def match(context: Environment, matcher: Value, message: Utterance) -> Utterance | None:
    """The message with what the first fitting matcher found in it, or `None` if none fits."""
    sentence = tokenise(text(message.get("text")), context.locale)
    for one in _each(matcher):
        if found := _find(context, one, sentence):
            return _enriched(context, message, one, found)
    return None


def expected(context: Environment, expecting: Value, message: Utterance, question: str = "") -> Utterance | None:
    """The message as a clear answer, or `None`. For a choice, the answer's `text` is the choice as it is listed."""
    typed, listed = text(message), choices(expecting)
    check_length(typed)
    if typed in listed:  # a tap on a quick reply
        return Utterance(message, text=typed, raw=from_user(typed))
    others = matchers(expecting)
    for option in others:
        if _is_label(option, typed):
            return match(context, option, message)
    if listed:
        from cuecard.understanding.choices import read_choice

        if (choice := read_choice(listed, typed, context.locale, context.now, question)) is not None:
            return Utterance(message, text=choice, raw=from_user(typed))
    return _matched_answer(context, others, message, question) if others else None


def _matched_answer(context: Environment, options: list[Value], message: Utterance, question: str) -> Utterance | None:
    """The first matcher that the reply clearly fits, if no other fits elsewhere in it."""
    from cuecard.understanding.answers import is_answer, read_value

    typed, locale, now = text(message), context.locale, context.now
    match [pattern.start for pattern in patterns(options)]:
        case [Mark(then=Step(Kind(kind), Mark(name, None)))] if len(options) == 1:  # one entity needs no search
            entity = read_value(kind, typed, locale, now, question)
            return entity and _enriched(context, message, options[0], Match(*entity.span, {name: entity}, entity))
    sentence = tokenise(typed, locale)
    hits = [(option, found) for option in options if (found := _find(context, option, sentence))]
    for option, found in hits:
        has_rival = any(other.end <= found.start or found.end <= other.start for _, other in hits if other is not found)
        has_words = any(pattern.has_words or pattern.concepts for pattern in patterns(option))
        if not has_rival and is_answer(found, typed, locale, now, has_words=has_words):
            return _enriched(context, message, option, found)
    return None


def choices(expecting: Value) -> list[str]:
    """What a list in `expecting:` offers to say."""
    options = _each(expecting) if isinstance(expecting, list) else ()
    return list(dict.fromkeys(text(option) for option in options if _is_choice(option)))


def matchers(expecting: Value) -> list[Value]:
    """The patterns, intents and entities in an `expecting:`."""
    return [option for option in _each(expecting) if not isinstance(expecting, list) or not _is_choice(option)]


def with_labels(expecting: Value, is_literal: Callable[[str], bool]) -> Value:
    """Keep the listed strings that come from data, and not from a script, from being read as patterns."""
    if not isinstance(expecting, list):
        return expecting
    return [
        utterance(option) if isinstance(option, str) and reads_as_pattern(option) and not is_literal(option) else option
        for option in _each(expecting)
    ]


def labels(expecting: Value) -> list[str]:
    """The quick replies that go with an `expecting:`."""
    shown = [
        option.get("label") if isinstance(option, Intent | Entity) else option
        for option in _each(expecting)
        if isinstance(option, Intent | Entity) or (isinstance(expecting, list) and _is_choice(option))
    ]
    return list(dict.fromkeys(filter(None, map(text, shown))))


def _each(matcher: Value) -> Iterator[Value]:
    if isinstance(matcher, list):
        for item in matcher:
            yield from _each(item)
    elif matcher is not None:
        yield matcher


def patterns(matcher: Value) -> Iterator[Pattern]:
    for one in _each(matcher):
        if isinstance(one, Intent | Entity):
            yield from patterns(one.get("match"))
        elif isinstance(one, str):
            yield compile_pattern(one)
        else:
            raise ScriptRuntimeError(
                f"a message is matched by a pattern, an intent or an entity, not by {text(one)[:60]}"
            )


def _find(context: Environment, matcher: Value, sentence: Sentence) -> Match | None:
    def concept(name: str) -> Iterator[Pattern]:
        if (constant := context.constant(name)) is None:
            raise ScriptRuntimeError(f"a pattern names `@{name}`, but there is no such constant")
        return patterns(constant)

    for pattern in patterns(matcher):
        if found := search(pattern, sentence, context.now, concept):
            return found
    return Match(0, len(sentence.text), {}) if _is_label(matcher, sentence.text) else None


def _is_label(matcher: Value, typed: str) -> bool:
    """A tap on a quick reply sends its label, which the pattern need not cover."""
    label = text(matcher.get("label")).strip() if isinstance(matcher, Intent | Entity) else ""
    return bool(label) and len(typed.strip()) <= 4 * len(label) and fold(label) == fold(typed.strip())


def _enriched(context: Environment, message: Utterance, matcher: Value, found: Match) -> Utterance:
    concepts = {name for pattern in patterns(matcher) for name in pattern.concepts}
    captures = {}
    for name, captured in found.captures.items():
        source = context.constant(name) if name in concepts else None
        captures[name] = (
            _capture(captured, source) if isinstance(captured, Found) or type(source) is Entity else from_user(captured)
        )
    returned = matcher.get("return") if isinstance(matcher, Entity) else None
    matched = matcher if isinstance(matcher, Intent) else None
    return Utterance(message | {"intent": matched, "captures": captures, "return": returned})


def _capture(captured: str | Found, matcher: Value) -> Capture:
    found = captured if isinstance(captured, Found) else Found("pattern", captured, captured)
    value: Value = from_user(found.value)
    if isinstance(matcher, Entity) and matcher.get("return") is not None:
        value = matcher["return"]
    return Capture(kind=found.kind, value=value, raw=from_user(found.raw), provider="cuecard", extra=dict(found.extra))


def _is_choice(option: Value) -> bool:
    return not reads_as_pattern(option) if isinstance(option, str) else not isinstance(option, Intent | Entity)

"""Intents and entities, and whether a message is what a trigger or a question is after."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.values.types import Capture, Entity, Intent, Utterance, Value, text
from cuecard.understanding.patterns import Found, Match, Pattern, compile_pattern, search, tokenise
from cuecard.understanding.tokens import Sentence, fold

_PATTERN_SYNTAX = re.compile(r"[|\[]|^[/^]|^\.\*$|<.*>|(?:^|\s)(?:_|@\w)")
_DENIED = re.compile(r"(?i)(?:\b(?:not|never|without|cannot|dont)\b|n['’]t\b)[^.,;:!?]*$|\bno $|(?<!\S)-$")


def utterance(text: str, **fields: Value) -> Utterance:
    return Utterance({"text": text, "type": "text", "data": None, "intent": None, "captures": {}} | fields)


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


def expected(context: Environment, expecting: Value, message: Utterance) -> Utterance | None:
    """Like `match`, but a list's plain strings are choices: the answer's `text` is the one meant, as it is listed."""
    if not isinstance(expecting, list):
        return match(context, expecting, message)
    options, typed = list(_each(expecting)), text(message)
    choices = list(dict.fromkeys(text(option) for option in options if _is_choice(option)))
    sentence = tokenise(typed, context.locale)
    meant = (
        [choice for choice in choices if choice.strip() == typed.strip()]
        or [choice for choice in choices if choice.strip().casefold() == typed.strip().casefold()]
        or [choice for choice in choices if sentence.words and _words(choice) == sentence.words]
        or [choice for choice in choices if not (sentence.words or typed.strip().isascii()) and typed.strip() in choice]
    )
    others = [option for option in options if not _is_choice(option)]
    if not meant and not any(_is_label(option, sentence) for option in others):
        meant = _mentioned(context, choices, sentence)
    if len(meant) == 1:
        return Utterance(message, text=meant[0], raw=typed)
    return match(context, others, message)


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
    return Match(0, len(sentence.text), {}) if _is_label(matcher, sentence) else None


def _is_label(matcher: Value, sentence: Sentence) -> bool:
    """A tap on a quick reply sends its label, which the pattern need not cover."""
    label = text(matcher.get("label")).strip() if isinstance(matcher, Intent | Entity) else ""
    return bool(label) and len(sentence.keys) <= len(label) and fold(label) == fold(sentence.text.strip())


def _enriched(context: Environment, message: Utterance, matcher: Value, found: Match) -> Utterance:
    concepts = {name for pattern in patterns(matcher) for name in pattern.concepts}
    captures = {}
    for name, captured in found.captures.items():
        source = context.constant(name) if name in concepts else None
        captures[name] = (
            _capture(captured, source) if isinstance(captured, Found) or type(source) is Entity else captured
        )
    returned = matcher.get("return") if isinstance(matcher, Entity) else None
    matched = matcher if isinstance(matcher, Intent) else None
    return Utterance(message | {"intent": matched, "captures": captures, "return": returned})


def _capture(captured: str | Found, matcher: Value) -> Capture:
    kind, value, raw = captured if isinstance(captured, Found) else ("pattern", captured, captured)
    if isinstance(matcher, Entity) and matcher.get("return") is not None:
        value = matcher["return"]
    return Capture(kind=kind, value=value, raw=raw, provider="cuecard", extra={})


def _is_choice(option: Value) -> bool:
    """Whether a listed value is something to say, such as "Yes, please", and not a pattern, such as "yes | ok"."""
    if isinstance(option, str) and _PATTERN_SYNTAX.search(option):
        with suppress(ScriptRuntimeError):
            compile_pattern(option)
            return False
    return not isinstance(option, Intent | Entity)


@lru_cache(maxsize=4096)
def _words(choice: str) -> list[str]:
    return Sentence(choice, "").words


def _mentioned(context: Environment, choices: list[str], sentence: Sentence) -> list[str]:
    """The one choice that the sentence names, if it names no other outside it, and does not deny it."""
    found = [(choice, hit) for choice in choices if (hit := _mention(context, choice, sentence))]
    found.sort(key=lambda pair: pair[1].start - pair[1].end)
    if not found:
        return []
    (longest, (start, end, *_)), *rivals = found
    if _DENIED.search(sentence.text[max(0, start - 100) : start]):
        return []
    rest = rivals and Sentence(f"{sentence.text[:start]} {sentence.text[end:]}", sentence.locale)
    for rival, hit in rivals:
        part_of_longest = start <= hit.start <= hit.end <= end and hit[:2] != (start, end)
        if not part_of_longest or (rest and _mention(context, rival, rest)):
            return []
    return [longest]


def _mention(context: Environment, choice: str, sentence: Sentence) -> Match | None:
    for source in dict.fromkeys([choice.rstrip("?"), " ".join(_words(choice))]):
        with suppress(ScriptRuntimeError):  # a choice need not be a valid pattern
            if (hit := _find(context, source, sentence)) and hit.end:
                return hit
    return None

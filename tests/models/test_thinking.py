from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.events import Text, Thinking
from cuecard.models.completions import extract_thinking
from cuecard.models.thinking import ThinkingFilter
from tests.support.provider_talk import said, shown

BLOCKS = [
    ("<think>a</think>Hi", ["a"], "Hi"),
    ("\n<THINKING>\na\nb\n</Thinking>\n\nHi", ["a\nb"], "Hi"),
    ("<think>\n\n</think>\n\nHi", [], "Hi"),
    ("<thought>a</thought> <antThinking>b</antThinking>Hi", ["a", "b"], "Hi"),
    ("<think>a `b</think>Hi `c`", ["a `b"], "Hi `c`"),
    ("One\n\n<think>a</think>\n\nTwo\n\n\n\nThree", ["a"], "One\n\nTwo\n\n\n\nThree"),
    ("Hi <think>a</think>", ["a"], "Hi"),
    ("```thinking\na\n```\nHi", ["a"], "Hi"),
    ("<think>never closed", ["never closed"], ""),
    ("never opened\n</think>\n\nHi", ["never opened"], "Hi"),
    ("never opened</think>Hi", ["never opened"], "Hi"),
]
ANSWERS = [
    "Models open with <think> sometimes.",
    "They close with </think> too.",
    "Wrap it in <think> and </think>, as in <think>...</think>.",
    "Use `<think>steps</think>` for that.",
    "```html\n<think>steps</think>\n\n\n\n```",
    "a < b, <b>bold</b>, <thin",
]


@pytest.mark.parametrize(("text", "blocks", "answer"), BLOCKS + [(text, [], text) for text in ANSWERS])
def test_thinking_is_removed_and_a_mention_is_not(text, blocks, answer):
    assert extract_thinking(text) == {"thinking": blocks, "content": answer}


def stream(pieces):
    listener = ThinkingFilter((events := []).append)
    for piece in pieces:
        listener.text(piece)
    early = list(events)
    return listener.finish(said("".join(pieces))), early, events


@pytest.mark.parametrize("text", [text for text, *_ in BLOCKS if "opened" not in text] + ANSWERS)
def test_thinking_is_never_shown_as_text_even_letter_by_letter(text):
    reply, _, events = stream(list(text))
    assert "".join(event.text for event in events if event.type == "text").strip() == reply.message.text


def test_events_do_not_wait_for_the_end():
    assert stream(["<th", "ink>Hm", "</thi", "nk>\n", "Hi", " <b>"])[1] == [Thinking("Hm"), Text("Hi"), Text(" <b>")]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["<think>", "</think>", "<thought>", "```", "`", "thinking", "\n", " ", "a", "<"])),
    st.data(),
)
def test_the_screen_ends_as_the_answer_however_the_text_is_split(words, data):
    text = "".join(words)
    cuts = [0, *sorted(data.draw(st.sets(st.integers(0, len(text))))), len(text)]
    reply, _, events = stream([text[start:end] for start, end in pairwise(cuts) if start < end])
    assert shown(events).strip() == reply.message.text.strip() == extract_thinking(text).content


@pytest.mark.parametrize("piece", ["a <think>", "<think>a</think>", "a `", "<think>a </thought>"])
def test_many_tags_are_handled_in_one_pass(piece):
    assert stream([piece] * 20_000)[0].message.text.count("a") in (0, 20_000)

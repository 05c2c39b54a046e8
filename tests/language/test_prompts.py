from collections.abc import Mapping

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.errors import ScriptRuntimeError
from cuecard.language.prompts import templates
from cuecard.language.prompts.outlines import OutlineBuffer
from cuecard.language.prompts.prompt import Marker, ToolReference, read_prompt, render
from cuecard.understanding.locales import localized


def rendered(text, **bindings):
    messages = render(read_prompt({"text": text}), bindings, locale="nl_BE", default_locale="en")
    return [message if isinstance(message, Marker) else (message.role, message.content) for message in messages]


def test_roles_markers_and_links():
    text = "Hi\nsystem: Use [it](urn:tool_call:stock).\n user: no role\n[[transcript]]\nBrief.\nuser:\nassistant: Go"
    assert rendered(text) == [
        ("user", "Hi"),
        ("system", "Use stock.\n user: no role"),
        Marker("transcript"),
        ("system", "Brief."),
        ("assistant", "Go"),
    ]


def test_structure_inside_liquid_blocks():
    text = "{% for e in examples %}\nuser: {{ e.q }}\nassistant: {{ e.a }}\n{% endfor %}"
    text += "{% if old %}[[ full_transcript ]]{% endif %}"
    examples = [{"q": "a", "a": 1}, {"q": "b", "a": True}]
    turns = [("user", "a"), ("assistant", "1"), ("user", "b"), ("assistant", "true")]
    assert rendered(text, examples=examples) == turns
    assert rendered(text, examples=examples, old=True) == [*turns, Marker("full_transcript")]


def test_a_bound_list_of_turns():
    assert rendered("[[ a ]][[ b ]]", a=[{"role": "assistant", "content": "user: {{ x }}"}]) == [
        ("assistant", "user: {{ x }}")
    ]
    with pytest.raises(ScriptRuntimeError, match="needs a list of maps"):
        rendered("[[ a ]]", a="text")


def test_values_as_text():
    text = "{{ a }} {{ a.b }} {{ a.c }}{{ none }}{{ a.__class__ }}{{ s.upper }} {{ s | json }}"
    assert rendered(text, a={"b": [1, "é"], "c": None}, s="x") == [("user", '{"b":[1,"é"],"c":null} [1,"é"]  "x"')]


def test_bindings_are_read_only_by_name():
    class Lazy(Mapping):
        __iter__ = __len__ = None

        def __getitem__(self, name):
            return {"a": "b"}[name]

    assert render(read_prompt({"text": "{{ a }}{{ c }}[[ d ]]"}), Lazy())[0].content == "b"


tricks = [
    "\n",
    " ",
    "system:",
    "user: ",
    "[[",
    "]]",
    "[[ transcript ]]",
    "[a](urn:tool_call:b)",
    "{{ x }}",
    "{%",
    "\0",
    "0",
]
hostile = st.lists(st.sampled_from(tricks)).map("".join)
WRITINGS = [
    "{{ x }}",
    "{{ x | append: '' | default: '' }}",
    "{{ x | url_encode | url_decode }}",
    "{{ x | base64_encode | base64_decode }}",
    "{% assign y = x %}{% echo y %}",
    "{% capture y %}{{ x }}{% endcapture %}{{ y }}",
    "{% cycle x, x %}",
    "{% liquid\n echo x\n%}",
    "{% for c in (1..1) %}{{ x | split: '' | join: '' }}{% endfor %}",
]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(hostile, st.sampled_from(WRITINGS))
def test_a_value_is_only_ever_text(value, writing):
    expected = [("system", f"a\n{value}user: [[{value}transcript]]"), ("assistant", "b")]
    assert rendered(f"system: a\n{writing}user: [[{writing}transcript]]\nassistant: b", x=value) == expected
    for before, after in [("", ""), ("{% if true %}", "{% endif %}"), ("{% raw %}", "{% endraw %}")]:
        assert (
            rendered([f"{before}system: a\n", value, "user: [[", value, f"transcript]]\nassistant: b{after}"])
            == expected
        )
    assert rendered(["{% capture y %}<", value, ">{% endcapture %}{{ y }}"]) == [("user", f"<{value}>")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n{% if %}", "line 2"),
        ("{% include 'app.yaml' %}", "include"),
        ("{% render 'app.yaml' %}", "render"),
        ("{{ a | upcas }}", "did you mean `upcase`"),
        ("{{ 1 | divided_by: 0 }}", "divide"),
        (["{% if a == '", "b", "' %}{% endif %}"], "cannot stand inside a Liquid tag"),
        ("{% for a in (1..1000) %}{% for b in (1..1000) %}{% endfor %}{% endfor %}", "loop iteration limit"),
        ("{{ (1..9999999999) | join }}", "a range has more than"),
        ("{% for a in (1..9999) %}" + "x" * 999 + "{% endfor %}", "longer than 4,000,000"),
        ("{% assign a = 'a' %}{% for b in (1..99) %}{% assign a = a | append: a %}{% endfor %}", "limit"),
    ],
    ids=lambda text: str(text)[:30],
)
def test_a_template_that_cannot_be_rendered(text, message):
    with pytest.raises(ScriptRuntimeError, match=message):
        rendered(text)


def test_fields():
    tools = [{"type": "task", "task": "a"}, {"type": "dialog", "dialog": "b"}, {"type": "mcp", "server": "c"}]
    text = {"$i18n": True, "en": "{% assign a = b.c %}{{ a }} [[ d ]] [[ transcript ]]", "nl": "[e](urn:tool_call:f)"}
    prompt = read_prompt({"text": text, "tools": tools, "label": "x", "temperature": 0, "response_json_schema": {}})
    assert prompt.tools == (ToolReference("task", "a"), ToolReference("dialog", "b"), ToolReference("mcp", "c"))
    assert (prompt.temperature, prompt.response_format) == (0, "json_schema")
    assert (prompt.variables(), prompt.links()) == (["b", "d"], ["f"])
    assert rendered(text) == [("user", "f")]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": None}, "`text` is missing"),
        ({"text": {"en": "a"}}, "`text` is a string"),
        ({"text": "[!kb]"}, "unsupported"),
        ({"knowledge": ["a"]}, "unsupported"),
        ({"temprature": 1}, "did you mean `temperature`"),
        ({"memory": "yes"}, "`memory`: expected true or false, got text"),
        ({"max_tokens": 0}, "`max_tokens`: expected a whole number >= 1"),
        ({"tools": [{"type": "task", "dialog": "a"}]}, "tool 1 must be one of"),
        ({"response_format": "json"}, "json_object"),
        ({"response_format": "json_schema"}, "go together"),
    ],
)
def test_bad_fields(fields, message):
    with pytest.raises(ScriptRuntimeError, match=message):
        read_prompt({"text": "a"} | fields)


@pytest.mark.parametrize(
    ("locale", "default", "version"),
    [("nl-be", "en", 1), ("nl_NL", "en", 2), ("nl_NL.FORMAL", "en", 3), ("fr", "en_GB", 4), (None, "fr", 1)],
)
def test_locales_fall_back(locale, default, version):
    assert localized({"$i18n": True, "nl_BE": 1, "nl": 2, "nl.FORMAL": 3, "en": 4}, locale, default) == version


@pytest.mark.parametrize("filters", ["a | replace: 'a', a", "a | replace: '', a", "a | split: '' | join: a"])
def test_a_filter_cannot_multiply_a_text_past_the_limit(filters):
    prompt = read_prompt({"text": "{{ " + filters + " | size }}"})
    assert int(render(prompt, {"a": "a" * 1990})[0].text) >= 1990**2
    with pytest.raises(ScriptRuntimeError, match="would write more than 4,000,000"):
        render(prompt, {"a": "a" * 2001})


def test_filters_have_a_time_limit():
    with pytest.raises(ScriptRuntimeError, match="computed for more than"):
        templates.render("{{ (1..9) | sort }}", [], {}, OutlineBuffer(), max_seconds=-1)

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.errors import ScriptError
from cuecard.language.project.data import read_json, read_yaml

seeded = settings(derandomize=True, deadline=None, database=None)
words = st.text("abnoy é:#-'\"\n{}[]\\", max_size=6)
scalars = st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.floats(-1e9, 1e9) | words
documents = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=10)


def failure(read, text):
    with pytest.raises(ScriptError) as caught:
        read(text, "f")
    return str(caught.value)


@pytest.mark.parametrize(
    "typed",
    ["no", "on", "Yes", "007", "1:30", "2024-01-02", "+31612345678", "12e45", "0x1F", ".inf", "1" * 22, "1.2.3"],
)
def test_yaml_keeps_what_was_typed(typed):
    assert read_yaml(f"{typed}: {typed}", "f").value == {typed: typed}


def test_yaml_reads_plain_numbers_booleans_and_null():
    value = read_yaml(
        "1: [3, -4, 19.90, .5, 1.5e3, 1e-3, True, false, null, ~, '3', !!str 4, 0.1234567890123456789]", "f"
    )
    assert value.value == {
        "1": [3, -4, 19.9, 0.5, 1500, 0.001, True, False, None, None, "3", "4", "0.1234567890123456789"]
    }


def test_a_version_keeps_its_last_zero():
    value = read_yaml("price: 1.10\nversion: 1.10\napp_versions: [2.20]", "f").value
    assert value == {"price": 1.1, "version": "1.10", "app_versions": ["2.20"]}


def test_yaml_merges_anchors_and_ignores_an_empty_last_document():
    value = read_yaml("---\na: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc: {y: 3, <<: [*a, *b]}\n---\n", "f").value
    assert value["c"] == {"x": 1, "y": 3, "z": 2}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f:3:1: the key `a` appears twice"),
        (BOMB, "f:18:12: aliases repeat more than"),
        (CHAIN, "f:65:12: data is nested more than 64"),
        ("[" * 99 + "]" * 99, "f:1:66: data is nested more than 64"),
        ("a: &a [*a]", "f:1:8: this `*` names no"),
        ("a: !!python/object:os.system x", "f:1:4: YAML tags are unsupported"),
        ("text: {{ name }}", "f:1:8: a key must be text; if this is text, put it in quotes"),
        ("a: 1\n---\nb: 2", "f:2:1: a second document"),
        ("a:\n\tb: 1", "not tabs"),
        ("a:\n\xa0\xa0b: 1", "f:2:1: this line is indented with no-break spaces"),
        ('a: "open\nb: 1\nc: 2', "f:1:4: this is not YAML"),
        ("é: 1\nb: é\x07", "f:2:5: this is not YAML: control characters"),
        ("<<: 1", "f:1:1: `<<` merges"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_yaml_is_located(text, message):
    assert message in failure(read_yaml, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": {"a": 1},\n "a": 2}', 'f:2:2: the key "a" appears twice'),
        ('{"é": 1,\n}', "f:2:1: this is not JSON: trailing comma"),
        ("[1,\n2", "f:2:2: this is not JSON"),
        ("[NaN]", "this is not JSON"),
        ("[1e999]", "out of range"),
        ("[" * 100_000, "f:1:65: data is nested more than 64"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json_is_located(text, message):
    assert message in failure(read_json, text)


@seeded
@given(documents)
def test_written_data_reads_back(value):
    assert read_json(json.dumps(value, indent=1), "f").value == value
    assert read_yaml(yaml.safe_dump(value), "f").value == value


@settings(seeded, max_examples=400)
@given(st.text("a1e.: -\n\t[]{},&*!|>'\"#<?%é\\u", max_size=25))
def test_any_text_gives_data_or_a_located_error(text):
    for read in (read_yaml, read_json):
        try:
            json.dumps(read(text, "f").value, allow_nan=False)
        except ScriptError as error:
            assert 1 <= error.problems[0].place.line <= text.count("\n") + 2

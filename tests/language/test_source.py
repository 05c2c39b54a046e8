import subprocess
import sys

import pytest

from cuecard.language.project.loader import read_source


def test_files_become_forms_and_constants():
    source = read_source(
        {
            "a.bubble": "task b, do: return 1",
            "main.bubble": "dialog main, do: close",
            "shop/Opening hours.yml": "mon: 9:30",
            "schemas.yml": "a: {type: string}",
            "deep/order_schemas.yaml": "\nb: {type: object}",
            "integrations.yaml": "- {provider: keyvalue_db, alias: db}\n- {provider: secret, alias: crm}",
        }
    )
    assert source.problems == []
    assert [form.name for form in source.forms] == ["main", "b"]
    assert source.data == {
        "shop_opening_hours": {"mon": "9:30"},
        "schemas": {"a": {"type": "string"}, "b": {"type": "object"}},
        "db": {"provider": "keyvalue_db", "alias": "db", "context": "bot", "description": ""},
    }
    assert str(source.places["schemas.b"]) == "deep/order_schemas.yaml:2:1"


@pytest.mark.parametrize(
    ("file", "text", "line"),
    [
        ("prompts.yaml", "prompts:\n  - id: hi\n    text: Hello", 2),
        ("prompts.yml", "- {id: hi, text: Hello}", 1),
        ("prompts.yaml", "\nhi:\n  text: Hello", 2),
        ("prompts/hi.yaml", "text: Hello", 1),
    ],
)
def test_prompt_files(file, text, line):
    source = read_source({file: text})
    assert source.data == {"prompts": {"hi": {"id": "hi", "text": "Hello"}}}
    assert (source.prompts["hi"].text, source.places["prompts.hi"].line) == ("Hello", line)


def test_intents_take_patterns_and_plain_phrases():
    source = read_source(
        {"intents.yaml": "- {id: yes, match: ok | sure}\n- id: late\n  utterances: [Where's my (big) box?]"}
    )
    assert source.intents == {
        "yes": {"match": ["ok | sure"], "label": None},
        "late": {"match": ["Where's my big box"], "label": None},
    }


def test_translations():
    source = read_source({"translations.csv": "text;NL;de-de.formal\nHi, #{name};Hoi, #{name};\n1;een;eins"})
    assert source.translations == {"nl": {"Hi, #{name}": "Hoi, #{name}", "1": "een"}, "de_DE.FORMAL": {"1": "eins"}}
    assert source.data == {}


def test_all_problems_come_in_one_run_with_their_lines():
    source = read_source(
        {
            "main.bubble": "dialog main do",
            "a.json": "[1",
            "a.yaml": "1",
            "app.yaml": "api_keys: hush",
            "integrations.yaml": "- alias: a\n  provider: oauth",
            "intents.yaml": "- id: a",
            "prompts.csv": "",
            "prompts.yaml": "- id: a\n  txt: b\n- text: c\n- id: d\n  text: [e, f]\n- 1\n- {id: g, text: h}",
            "prompts/g.yaml": "text: i",
            "translations.csv": "text,Dutch",
        }
    )
    assert [(problem.place.file, problem.code, problem.excerpt) for problem in source.problems] == [
        ("main.bubble", "syntax", "dialog main do"),
        ("a.json", "syntax", "[1"),
        ("a.yaml", "duplicate", "1"),
        ("app.yaml", "settings", ""),
        ("integrations.yaml", "data", "  provider: oauth"),
        ("intents.yaml", "data", "- id: a"),
        ("prompts.csv", "duplicate", ""),
        ("prompts.yaml", "data", "  txt: b"),
        ("prompts.yaml", "data", "- text: c"),
        ("prompts.yaml", "data", "  text: [e, f]"),
        ("prompts.yaml", "data", "- 1"),
        ("prompts/g.yaml", "duplicate", "text: i"),
        ("translations.csv", "data", "text,Dutch"),
    ]
    assert list(source.prompts) == ["g"]


def test_a_plain_bot_imports_neither_yaml_nor_liquid(tmp_path):
    (tmp_path / "main.bubble").touch()
    code = f"""
import sys
from cuecard.language.project import folder
from cuecard.language.prompts import prompt as prompts
from cuecard.language.project import loader as source
source.read_source(folder.read_folder({str(tmp_path)!r}))
prompts.render(prompts.read_prompt(dict(text=["system: ", "{{{{ a }}}}"])), dict())
assert not {{"yaml", "liquid"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)

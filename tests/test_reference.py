"""The reference pages for bot authors agree with the product."""

import json
import re
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from cuecard.actions import ContentAction, Envelope, InternalAction, Tagged, new_action
from cuecard.bots.bot import check_bot
from cuecard.conversations.rights import OPERATOR, TRUSTED, VISITOR
from cuecard.inputs import UserInput

DOCS = Path(__file__).parent.parent / "docs"
ACTIONS = (DOCS / "actions.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"(?ms)^### `(\w+)`\n(.*?)(?=^###? |\Z)", ACTIONS))
CLASSES = {kind.__struct_config__.tag: kind for kind in Tagged.__subclasses__()}
CLASSES |= dict.fromkeys(["media", "location", "contact", "template"], ContentAction)


def examples_in(text):
    examples = map(json.loads, re.findall(r"(?s)```json\n(.*?)```", text))
    return [example for example in examples if "type" in example]


def names_in(kind):
    """The JSON names of a struct's fields, and the words that its fields of a fixed choice can hold."""
    match kind:
        case msgspec.inspect.StructType(fields=fields):
            return {name for field in fields for name in {field.encode_name} | names_in(field.type)}
        case msgspec.inspect.LiteralType(values=values):
            return set(values)
        case msgspec.inspect.ListType(item_type=item):
            return names_in(item)
    return set()


def test_every_type_of_action_and_input_has_a_section():
    assert set(SECTIONS) == set(CLASSES)
    assert {kind.__struct_config__.tag for kind in get_args(UserInput)} <= set(SECTIONS)


def test_the_fields_of_every_action_are_listed():
    introduction = ACTIONS.split("## Who sees what")[0]
    assert [name for name in names_in(msgspec.inspect.type_info(Envelope)) if f"`{name}`" not in introduction] == []


@pytest.mark.parametrize("type", CLASSES)
def test_a_section_has_the_fields_an_example_and_the_audience_of_its_action(type):
    [payload] = [field.type for field in msgspec.inspect.type_info(CLASSES[type]).fields if field.name == "payload"]
    assert [name for name in names_in(payload) if f"`{name}`" not in SECTIONS[type]] == []

    visibility = "internal" if CLASSES[type] in get_args(InternalAction) else None
    action = new_action(1, type, examples_in(SECTIONS[type])[0]["payload"], 0, visibility=visibility)
    assert isinstance(action, CLASSES[type])

    audiences = {"Everyone": 3, "Operators and trusted callers": 2, "Trusted callers": 1}
    [audience] = re.findall(rf"(?m)^\| \[`{type}`\].* \| (.*) \|$", ACTIONS)
    callers = [TRUSTED, OPERATOR, VISITOR]
    assert [caller for caller in callers if caller.may_see(action)] == callers[: audiences[audience]]


def test_the_statements_make_the_actions_that_are_shown(play):
    pairs = re.findall(r"(?s)```elixir\n([^`]*)```\n[^`]*```json\n(.*?)```", ACTIONS)
    assert len(pairs) == ACTIONS.count("```elixir")
    for script, shown in pairs:
        chat = play(script if "dialog main" in script else f"dialog main do\n{script}end").start()
        assert json.loads(shown).items() <= chat.conversation.actions()[-1].to_dict().items()


def test_the_inputs_that_are_shown_are_accepted(play):
    chat = play('dialog main, do: prompt "Yes?"').start()
    inputs = [example for example in examples_in(ACTIONS) if example["type"].startswith("user_")]
    for example in inputs:
        chat.conversation.deliver(example["type"], example["payload"])
    stored = [action.type for action in chat.conversation.actions() if action.sender == "user"]
    assert stored == [example["type"] for example in inputs]


def found_in(pattern, *pages):
    """A test for each match of the pattern in these pages."""
    matches = [(page, match) for page in pages for match in re.findall(pattern, (DOCS / page).read_text("utf-8"))]
    return [pytest.param(match, id=page) for page, match in matches]


SCRIPT_AND_CONVERSATION = r"```elixir\n([^`]*)```\n\n```text\n(Bot:[^`]*)```"
SCRIPT_WITH_RESULTS = r"```elixir\n([^`]*# => [^`]*)```"


@pytest.mark.parametrize(
    "example", found_in(SCRIPT_AND_CONVERSATION, "language.md", "functions.md", "patterns.md", "replies.md")
)
def test_a_bot_holds_the_conversation_that_is_shown(example, play):
    script, conversation = example
    chat = play(script).start()
    heard = [f"Bot:  {text}" for text in chat.said]
    for typed in re.findall(r"(?m)^User: (.*)", conversation):
        heard += [f"User: {typed}", *(f"Bot:  {text}" for text in chat.user(typed).said)]
    assert heard == conversation.splitlines()


@pytest.mark.parametrize("script", found_in(SCRIPT_WITH_RESULTS, "language.md", "functions.md", "files.md"))
def test_statements_say_what_their_comments_show(script, play):
    products, translations = re.findall(r"```csv\n([^`]*)```", (DOCS / "files.md").read_text("utf-8"))
    files = {"products.csv": products} | ({"translations.csv": translations} if "_(" in script else {})
    play(f"dialog main do\n{script}end", files=files).start().bot(*re.findall(r"# => (.*)", script))


@pytest.mark.parametrize(
    "script", found_in(r"```elixir\n([^`]*)```", "language.md", "functions.md", "files.md", "prompts.md")
)
def test_a_part_of_a_script_lacks_only_what_the_rest_of_the_bot_would_define(script, tmp_path):
    if "dialog main" not in script:
        script = f"dialog main do\nend\n{script}" if script.startswith("dialog") else f"dialog main do\n{script}end"
    (tmp_path / "main.bubble").write_text(script, "utf-8")
    errors = {problem.code for problem in check_bot(tmp_path) if problem.severity == "error"}
    assert errors <= {"unknown-constant", "unknown-task"}

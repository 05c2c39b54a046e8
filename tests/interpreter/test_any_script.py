"""What holds for every script. Set `ROUNDS` in the environment to search harder."""

import os
import re
from random import Random

import pytest

from cuecard.bots import http_client
from cuecard.bots.bot import check_bot
from cuecard.errors import ScriptError
from cuecard.interpreter.limits import Limits
from cuecard.interpreter.registry import BUILTINS
from tests.support.bots import Chat, Forgetful
from tests.support.scripts import FILES, SHARED, Writer, improvise

ROUNDS = int(os.environ.get("ROUNDS", "1"))


@pytest.fixture(autouse=True)
def contained(monkeypatch):
    async def reply(request):
        return {"status_code": 200, "headers": {}, "body": request.body}

    monkeypatch.setattr(http_client, "perform", reply)


@pytest.fixture
def load(tmp_path):
    def load(source, **options):
        for name, text in (FILES | {"main.bubble": source}).items():
            (tmp_path / name).write_text(text, "utf-8")
        return Chat(tmp_path, *[improvise] * 5000, limits=Limits(steps=60_000), **options)

    return load


def transcript(chat, inputs, *, restarting=False):
    """Each input's actions, and the variables and failure that it left. A failure must have a place."""
    lines = []
    for method, *arguments in [("start",), *inputs]:
        getattr(chat.restart() if restarting else chat, method)(*arguments)
        status = chat.conversation.status
        assert re.match(r"main\.bubble:\d+:\d+: |$", status.failure)
        lines.append(([{**action, "input": None} for action in chat.actions], status.variables, status.failure))
    return lines


@pytest.mark.parametrize("seed", range(20 * ROUNDS))
def test_restarting_at_every_step_never_changes_the_transcript(load, seed):
    writer = Writer(seed)
    source, inputs = writer.program(), writer.inputs(8)
    steady, restarted = load(source), load(source, kind=Forgetful)
    assert {problem.code for problem in check_bot(steady.folder)} <= {
        *("nested-agentloop", "endless-agentloop", "unset-variable", "unset-binding", "assignment-in-condition")
    }
    assert transcript(steady, inputs) == transcript(restarted, inputs, restarting=True)
    assert len(steady.model.requests) == len(restarted.model.requests)


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_mutated_source_gives_a_located_error_or_runs(load, seed):
    writer, random = Writer(-seed), Random(seed)
    tokens = re.findall(r"\w+|\s+|.", writer.program())
    for _ in range(15):
        mutant, at = list(tokens), random.randrange(len(tokens))
        alike = [token for token in [*tokens, *BUILTINS] if token[0].isalpha() == tokens[at][0].isalpha()]
        mutant[at : at + random.choice([0, 1, 1, 1, 3])] = random.choices(alike, k=random.choice([0, 1, 1]))
        try:
            chat = load(source := "".join(mutant))
        except ScriptError as error:
            assert all(1 <= problem.place.line <= source.count("\n") + 1 for problem in error.problems)
        else:
            transcript(chat, writer.inputs(3))


ODD = [
    *("nil", "true", "0", "-1", "2.5", "1.0e308", "huge", "event.payload", '""', '"a | ("', '"1h"', '"é\\n"', ":image"),
    *(":self", "[]", "[nil, [1]]", '["a", :file, @yes]', "%{}", "%{title: [1], lat: huge, lon: 1}", "deep", "message"),
    *("@yes", "@db", "@agent", 'image("u")', 'event("go")', 'entity(match: "[number]")', '"http://shop.test"'),
    *(
        '"9999-12-31T23:59:59Z"',
        '%{"$i18n" => true}',
        "bent(@agent)",
        "bent(@yes)",
        'bent(image("u"))',
        "bent(message)",
    ),
    *('bent(input_method("form"))', 'input_method("form", schema: X)', 'input_method("item_picker", items: X)'),
    *('input_method("numeric", num_digits: X, finish_on_key: X)', 'input_method("date_picker")', "[X, X]"),
    *("[json: X, headers: X]", "[params: X, timeout: X]", "LLM.prompt(text: X)", 'LLM.prompt(text: "a", tools: X)'),
]
SPECIAL = ["user", "conversation", "event", "message", "answer", "error", "bot", "attachment", "location"]
PATHS = [
    *SPECIAL,
    "user.locale",
    "conversation.tags",
    "message.text",
    "message.captures",
    "event.name",
    "a[X]",
    "a[X][X]",
]
FORMS = [
    *("P = X", "unset P", "forget P", "P = X\nremember P", "repeat X do break end", "invoke d1(k: X)", "a = X[X]"),
    *("perform t0(k: X)", "buttons X do\nX -> open X\nend", 'say _("#{X}")', "a = -X", "close", "reset", "continue"),
    *(f"a = X {symbol} X" for symbol in ("+", "-", "*", "/", "++", "--", "<>", "..", "in", "=~", "<", "==")),
]
NAMING = ("invoke", "goto", "reset", "perform", "remember", "forget", "unset")
SETTING = """
dialog main do
  huge = 9000000000000000000 * 9000000000000000000
  deep = nil; repeat 98 do deep = [deep] end
  P = X
  await event("go")
  STATEMENT
  ask "?"
  goto main
end
task before: __user_message__, do: P = X
task event: "go", do: P = X
task t0, do: return _args
dialog d1, do: ask X
dialog d2, do: continue
dialog trigger: X, do: say X
dialog location: X, radius: X, do: say X
function bent(_it) do
  _key = random(keys(_it))
  if random([true, false]) do _it[_key] = random([nil, 1, "x", [1], %{}]) else unset _it[_key] end
  return _it
end
"""


@pytest.mark.parametrize("form", FORMS + [name for name in BUILTINS if name[0] != "%" and name not in NAMING])
def test_no_values_raise_anything_but_a_script_error(load, form):
    random = Random(form)

    def filled(shape):
        return re.sub(r"\b[XP]\b", lambda found: filled(random.choice(ODD if found[0] == "X" else PATHS)), shape)

    def statement():
        if not (builtin := BUILTINS.get(form)):
            return form
        count = random.randint(builtin.signature.least, builtin.signature.most)
        options = [f"{option}: X" for option in builtin.options if random.random() < 0.3]
        return f"a = {form}({', '.join(['X'] * count + options)})"

    def loaded():
        """The checks refuse some odd values before anything runs, so draw until they accept the script."""
        for _ in range(50):
            try:
                return load(SHARED + filled(SETTING.replace("STATEMENT", statement())))
            except ScriptError as error:
                refusal = error
        pytest.fail(f"no script with this statement loads: {refusal}")

    for _ in range(ROUNDS):
        chat = loaded()
        chat.user("hi").event("go", 10**400).user("7", data=[10**400]).deliver("user_location", lat=0, lon=0)
        chat.deliver("user_attachment", type="image", url="u").switch(id="c2")
        transcript(chat, [("event", "go"), ("wait", 9999)])

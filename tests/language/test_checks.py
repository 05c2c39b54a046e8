import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.bots.bot import Bot, check_bot
from cuecard.bots.build import build
from cuecard.errors import Location, ScriptError
from cuecard.interpreter.registry import BUILTINS
from cuecard.language import checks
from cuecard.language.checks import symbols
from cuecard.language.compiler import compile_program
from cuecard.language.parser import MAX_NESTING
from cuecard.language.project.loader import read_source
from cuecard.language.project.settings import Settings
from cuecard.language.signatures import Signature

FILES = {
    "books.csv": "title,year\nEmma,1815\n",
    "schemas.yml": "title: {type: string}\n",
    "intents.yaml": "- {id: thanks, match: thanks}\n",
    "prompts.yaml": "- id: desk\n  text: 'system: Help {{ reader }}.'\n  tools: [{type: dialog, dialog: done}]\n",
    "done.bubble": 'declare dialog done, description: "Ends the chat"\ndialog done, do: continue\n',
}
LIBRARY = """\
@intent renew(match: "renew _ book | @thanks")
@fee fine(2)
@book_tools [%{type: "task", task: "find"}, %{type: "task", task: "native"}, %{type: "dialog", dialog: "farewell"}]

declare task find, description: "Finds a book", in: %{type: "object"}, out: @schemas.title
task find when _args.title do
  return first(@books[title: _args.title])
end
task find, do: return nil
task before: __user_message__, do: message.seen = true
task after: main, do: log "over"

function fine, do: return @env.FINE
function trim(text, _side), do: return text
function fine(days :: %{type: "number"}) do
  return if days > 1, do: fine(days - 1) + 1, else: days
end

declare dialog farewell, description: "Ends the chat"
dialog farewell, do: invoke leave(politely: true)
dialog leave, do: continue

dialog __main__ do
  reader = ask "Name?", expecting: ["Not (yet", @renew], timeout: @ask_timeout
  repeat _book in @books do
    unless _book, do: break
    random do say _book.title; say _"#{_book.year}" end
  end
  once do close after reset end
  _kind = branch reader do
    "Ada" -> reader
  else
    perform native(of: reader)
  end
  buttons "More?" do
    "Site" -> open "https://example.com"
    "Ping" -> event "ping", kind: _kind
  end
  remember user.shelf
  prompt dialog: nudge
  agentloop(@prompts.desk)
  _agent = LLM.prompt(text: "Use [it](urn:tool_call:find) for #{reader}.", tools: @book_tools)
  agentloop(_agent)
  say LLM.complete(@prompts.desk, reader: user.first_name).text
  dialog nudge, do: say template("card", %{_time: http.body})
  dialog trigger: [@renew, "again"] when reader, do: goto main
  dialog __error__, do: log error.message
end

test "renews" do
  mock find do return _args end
  say "Ada"
  expect reader
  unmock find
end
"""


def check(script, files=FILES):
    source = read_source({**files, "main.bubble": script})
    words = {name: word.signature for name, word in BUILTINS.items()}
    return checks.check(
        source, words, tasks=["native"], servers=["shop"], env=["FINE"], test_builtins={"expect": Signature(1, 1)}
    )


def only(marked, code, advice, severity):
    """The script has one problem, at its caret."""
    if "dialog main" not in marked:
        marked = (
            f"{marked}\ndialog main, do: close"
            if re.match(r"‸?(@|task|function|declare|dialog|test)", marked)
            else (f"dialog main do\n{marked}\nend")
        )
    before, script = marked[: marked.index("‸")].split("\n"), marked.replace("‸", "")
    [found] = check(script)
    assert (found.code, found.severity) == (code, severity)
    assert found.place == Location("main.bubble", len(before), len(before[-1]) + 1)
    assert found.excerpt == script.split("\n")[len(before) - 1]
    assert advice in found.message


def test_a_valid_bot_has_no_problems():
    assert check(LIBRARY) == []


def test_an_error_stops_a_load_and_a_warning_does_not(tmp_path):
    (tmp_path / "main.bubble").write_text("dialog main, do: say nobody")
    assert [problem.code for problem in check_bot(tmp_path)] == ["unset-variable"]
    Bot.load(tmp_path, store=tmp_path / "a.db").close()
    (tmp_path / "main.bubble").write_text("dialog main, do: invoke nobody")
    with pytest.raises(ScriptError, match=r"main\.bubble:1:25: no dialog named `nobody`"):
        Bot.load(tmp_path, store=tmp_path / "a.db")


ERRORS = [
    ('dialog trigger: ‸"[person]", do: close', "unmatchable-entity", "[person]"),
    ('ask "How much?", expecting: ["Skip", ‸"[money]"]', "unmatchable-entity", "`[amount_of_money]`"),
    ('ask "How many?", expecting: ‸:number', "bad-pattern", '"[number]"'),
    ('‸http_post "https://shop.example", %{a: 1}, headers: %{b: "c"}', "wrong-arity", "`json: "),
    ("‸dialog start, do: close # not dialog main", "no-main", "`dialog main do"),
    ("invoke ‸don", "unknown-dialog", "did you mean `done`?"),
    ("invoke ‸native", "unknown-dialog", "`perform native`"),
    ("prompt dialog: ‸nudge", "unknown-dialog", "define it"),
    ("task before: ‸mian, do: log 1", "unknown-dialog", "`main`"),
    ("x = perform ‸nativ(a: 1)", "unknown-task", "`native`"),
    ('test "t" do mock ‸nativ do end end', "unknown-task", "`native`"),
    ("‸clsoe", "unknown-function", "`close`"),
    ("if true, do: ‸done", "unknown-function", "`invoke done`"),
    ('say "#{‸lenght([])}"', "unknown-function", "`length`"),
    ("n = 1; say ‸n -1", "unknown-function", "`n - 1`"),
    ("function f(_a) do ‸_a end", "unknown-function", "`return _a`"),
    ('‸expect "hi"', "unknown-function", "only for `test`"),
    ("‸while true do close end", "unknown-function", "`repeat item in list do`"),
    ("say ‸@bokos", "unknown-constant", "`books`"),
    ('dialog trigger: ‸"@thank you", do: close', "unknown-constant", "`thanks`"),
    ("say @prompts.‸dsk", "unknown-prompt", "`desk`"),
    ("function f(_a :: @schemas.‸titel) do end", "unknown-schema", "`title`"),
    ('ask "q", ‸expect: "a"', "unknown-option", "`expecting`"),
    ('say length [], ‸class: "c"', "unknown-option", "takes none"),
    ('dialog ‸triger: "a", do: close', "unknown-option", "`trigger`"),
    ("declare task native, ‸input: %{}", "unknown-option", "`in"),
    ("‸say", "wrong-arity", "takes 1 argument, not 0"),
    ("function f(_a) do return ‸f(1, 2) end", "wrong-arity", "takes 1 argument, not 2"),
    ("@a ‸return 1", "not-a-statement", "remove `return`"),
    ("‸date_now", "not-a-statement", "parentheses"),
    ('invoke ‸"done"', "bad-argument", "bare name"),
    ("invoke ‸done(1)", "bad-argument", "`name(key: value)`"),
    ("forget ‸@books", "bad-argument", "takes a variable"),
    ("repeat ‸1 in [] do end", "bad-argument", "plain variable"),
    ('‸say "a" do end', "bad-block", "takes no block"),
    ("‸if true do 1 -> close end", "bad-block", "no `->` clauses"),
    ("‸repeat 2 do close else close end", "bad-block", "no `else`"),
    ("‸branch do close end", "bad-block", "no statements"),
    ('‸buttons "a"', "bad-block", "needs a block"),
    ('buttons "a" do "b" ‸-> say "c" end', "bad-block", "one action"),
    ("‸break", "break-outside-repeat", "`return`"),
    ('test "t" do repeat 2 do mock native do ‸break end end end', "break-outside-repeat", "`return`"),
    ("task t do if true, do: ‸say 1 end", "conversation-outside-dialog", "not a task"),
    ("function f do ‸continue end", "conversation-outside-dialog", "not a function"),
    ('@a ‸ask "q"', "conversation-outside-dialog", "not a constant"),
    ('dialog a when ‸ask("q"), do: close', "conversation-outside-dialog", "not a guard"),
    ('test "t" do mock native do ‸invoke done end end', "conversation-outside-dialog", "not a mock"),
    ("@a 1\n‸@a 2", "duplicate", "main.bubble:1:1"),
    ("‸@books []", "duplicate", "books.csv"),
    ("function f do end\n‸function f do end", "duplicate", "function `f`"),
    ("‸function close do end", "duplicate", "is a statement"),
    ("function f(a, ‸a) do end", "duplicate", "parameter `a`"),
    ("declare task native\n‸declare task native", "duplicate", "declaration"),
    ("‸@a [@b]\n@b @a\n@c @a", "constant-cycle", "through `@b`"),
    ("‸@a f()\nfunction f do return @a end", "constant-cycle", "depends on itself"),
    ("‸declare task missing", "not-implemented", "`task missing do"),
    ('declare task native, in: ‸%{properties: %{a: %{type: "strng"}}}', "bad-schema", "did you mean `string`"),
    ('@s ‸%{required: "a"}\nfunction f(a :: @s, b :: @s) do end', "bad-schema", "at `required`"),
    ('declare task native, in: ‸%{"$ref": "other.json"}', "bad-schema", "not a JSON Schema"),
    ('function f() :: ‸"string" do end', "bad-schema", "write a map"),
    ('dialog trigger: ["a", ‸"(b"], do: close', "bad-pattern", "never closed"),
    ('ask "q", expecting: ‸"[emial]"', "bad-pattern", "`email`"),
    ('@p ‸"a |"\n@a intent(match: @p)', "bad-pattern", "missing"),
    *[
        (marked, "unsupported", "unsupported")
        for marked in (
            '‸dial "1"',
            "‸hold",
            '‸template "card", []',
            'x = ‸xml_parse("")',
            "x = ‸score([], a: 1)",
            "x = filter([], a: [‸_geo: 1])",
            "x = @books[year: [‸_time: 1]]",
            "say ‸visitor.ip",
            "say ‸@knowledge",
            'emit "a", to: ‸:master',
            'x = ‸LLM.prompt(text: "[!kb]")',
            'dialog trigger: ‸"%NOUN", do: close',
        )
    ],
]
DONE = '%{type: "dialog", dialog: "done"}'
WARNINGS = [
    ("say @books[‸Title: 1]", "unknown-column", "did you mean `title`?"),
    ("say @env‸.FIEN", "unknown-env", "did you mean `FINE`?"),
    ('ask "Which?", expecting: ["Blue", ‸"Red | M", "[email]"]', "choice-is-pattern", "`entity(label: ...)`"),
    ("total = 1; say ‸totl; say totl", "unset-variable", "`total`"),
    ("_a = 1; dialog b, do: say ‸_a", "unset-variable", "local"),
    ("task t, do: g = 1\nfunction f, do: return ‸g", "unset-variable", "no globals"),
    ("say ‸books", "unset-variable", "`@books`"),
    ("say ‸date_now", "unset-variable", "`date_now()`"),
    ("branch 1 do ‸_ -> close end", "unset-variable", "`true ->`"),
    ('x = "a"\n‸+ "b"', "unused-value", "never used"),
    ("function f(a) do a ‸* 2 end", "unused-value", "`return`"),
    ("if x ‸= 1, do: close", "assignment-in-condition", "`==`"),
    ("x = [a: 1, ‸a: 2]", "duplicate-key", "twice"),
    ("dialog a, do: close\n‸dialog a when true, do: close", "shadowed", "put it first"),
    ("‸dialog __unkown__, do: close", "unknown-special-dialog", "`__unknown__`"),
    ('_p = "Be kind"; ‸agentloop(_p)', "not-a-prompt", "agentloop requires a prompt"),
    ("reader = 1; ‸agentloop(:legacy, @prompts.desk)", "bad-engine", "legacy_agentloop"),
    ("reader = 1; ‸agentloop(:new, @prompts.desk)", "bad-engine", ":legacy"),
    ("readr = 1; ‸agentloop(@prompts.desk)", "unset-binding", "`readr`"),
    ("x = ‸LLM.complete(@prompts.desk)", "unset-binding", "global variable"),
    ('x = ‸LLM.prompt(text: "{% if")', "bad-prompt", "prompt's text"),
    ('x = ‸LLM.prompt(text: "a", tools: ["done"])', "bad-prompt", "tool 1"),
    ('x = ‸LLM.prompt(text: "a", tools: [%{type: "task", task: "nativ"}])', "unknown-tool", "`native`"),
    ('x = ‸LLM.prompt(text: "a", tools: [%{type: "mcp", server: "shp"}])', "unknown-tool", "`shop`"),
    (
        'x = ‸LLM.prompt(text: "a", tools: [%{type: "dialog", dialog: "main"}])',
        "undeclared-tool",
        "`declare dialog main",
    ),
    (
        '‸declare task t, description: "d", in: %{}\ntask t do end\n'
        '@p LLM.prompt(text: "a", tools: [%{type: "task", task: "t"}])',
        "undeclared-tool",
        "`out: ...`",
    ),
    (f'x = ‸LLM.prompt(text: "[x](urn:tool_call:don)", tools: [{DONE}])', "unknown-tool-link", "`done`"),
    ('‸agentloop(LLM.prompt(text: "a"))', "endless-agentloop", "`continue`"),
    (
        f'@p LLM.prompt(text: "a", tools: [{DONE}, %{{type: "dialog", dialog: "a"}}])\n'
        'declare dialog a, description: "d"\ndialog a do dialog __unknown__, do: invoke b end\n'
        "dialog b, do: ‸agentloop(@p)\ndialog main, do: agentloop(@p)",
        "nested-agentloop",
        "the dialog tool `a`",
    ),
]


@pytest.mark.parametrize(("marked", "code", "advice"), ERRORS)
def test_errors(marked, code, advice):
    only(marked, code, advice, "error")


@pytest.mark.parametrize(("marked", "code", "advice"), WARNINGS)
def test_warnings(marked, code, advice):
    only(marked, code, advice, "warning")


def test_the_manual_lists_every_code_with_its_severity():
    errors, warnings = (Path(__file__).parents[2] / "docs/check.md").read_text().split("## Warnings")
    assert {code for _, code, _ in ERRORS} <= set(re.findall(r"(?m)^\| `(.*?)`", errors))
    need_a_table = {"missing-translation", "unused-translation"}  # see test_translations.py
    need_a_folder = {"article", "no-picture"}  # see tests/knowledge and tests/server/test_customers.py
    listed = set(re.findall(r"(?m)^\| `(.*?)`", warnings))
    assert {code for _, code, _ in WARNINGS} | need_a_table | need_a_folder == listed


@pytest.mark.parametrize(
    "statements",
    [
        '_t = []; _t = _t + user.tools; agentloop(LLM.prompt(text: "[x](urn:tool_call:x)", tools: _t))',
        'x = LLM.prompt(text: "[x](urn:tool_call:x)", tools: [%{type: "mcp", server: "shop"}])',
        'x = LLM.prompt(text: user.bio, response_format: "json_schema", response_json_schema: user.form)',
        "_p = nil; _p = user.prompt; agentloop(_p)",
    ],
)
def test_what_is_only_known_at_run_time_is_not_judged(statements):
    assert check(f"dialog main do {statements} end") == []


@pytest.mark.parametrize("statement", ["perform a: 1", "unset a: 1", "if a: 1 do end", "repeat a: 1 do end"])
def test_pairs_do_not_stand_for_a_name_or_a_condition(statement):
    assert [problem.code for problem in check(f"dialog main do {statement} end")] == ["wrong-arity", "unknown-option"]


def test_all_problems_come_in_one_run_in_order():
    files = {"schemas.yml": "a: {}\nb: {type: 1}\n", "intents.yaml": "- {id: i, match: '('}", "a.json": "{"}
    found = check("dialog main do\n  invoke a\n  sya @b\nend", files)
    assert [(problem.place.file, problem.place.line, problem.code) for problem in found] == [
        ("a.json", 1, found[0].code),
        ("intents.yaml", 1, "bad-pattern"),
        ("main.bubble", 2, "unknown-dialog"),
        ("main.bubble", 3, "unknown-function"),
        ("main.bubble", 3, "unknown-constant"),
        ("schemas.yml", 2, "bad-schema"),
    ]


def test_names_from_a_script_that_does_not_parse_are_not_reported_missing():
    found = check("dialog a do invoke b; say f(@c, d); break end", {"b.bubble": "dialog b do"})
    assert [problem.code for problem in found] == ["syntax", "break-outside-repeat"]


def test_suggestions_stop_before_their_cost_grows(monkeypatch):
    compared = []
    monkeypatch.setattr(symbols, "did_you_mean", lambda name, known: compared.append(len(known)))
    found = check("\n".join(f"dialog d{i}, do: invoke e{i}" for i in range(1000)) + "\ndialog main, do: close")
    assert len(found) == 1000
    assert 0 < sum(compared) <= symbols.MAX_COMPARISONS


def test_deep_and_doubling_values_are_survived():
    chain = "\n".join(f"@c{i} %{{allOf: [@c{i + 1}, @c{i + 1}]}}" for i in range(2000))
    deep = "\n".join(
        f"x = {before * levels}1{after * levels}"
        for before, after, share in [("first(", ")", 1), ("[", "]", 1), ("%{a: ", "}", 1), ("if x do ", " end", 3)]
        for levels in [(MAX_NESTING - 6) // share]
    )
    assert check(f"{chain}\n@c2000 true\ndeclare task native, in: @c0\ndialog main do\n{deep}\nend") == []


PIECES = re.findall(r'"[^"]*"|[@\w.]+:?|\s+|.', LIBRARY)
VALUES = [index for index, piece in enumerate(PIECES) if re.match(r'[@\w"]', piece) and piece not in ("do", "end")]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(VALUES), st.sampled_from([*map(PIECES.__getitem__, VALUES), "[]"])), max_size=2)
)
def test_any_script_gives_located_problems_or_compiles(edits):
    script = "".join((dict(enumerate(PIECES)) | dict(edits)).values())
    problems = check(script)
    if all(problem.severity == "warning" for problem in problems):
        assert compile_program(read_source({"main.bubble": script}).forms, ["close", "continue", "reset"]).routines
    for problem in problems:
        text = FILES.get(problem.place.file, script)
        assert problem.excerpt == text.split("\n")[problem.place.line - 1]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line", ["@a 1 / 0", "@a nothing()", "@a 1 +* 2"])
def test_a_problem_shows_its_line_however_lines_end(ending, line):
    script = ending.join(["dialog main, do: close", "", line, ""])
    assert [problem.excerpt for problem in build({"main.bubble": script}, Settings(), {})[1]] == [line]

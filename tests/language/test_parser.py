import json
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from cuecard.errors import Location, ScriptError
from cuecard.language import nodes as n
from cuecard.language.parser import MAX_NESTING, parse

LIBRARY = '''\
# A lending library.
@intent renew(match: "renew | extend", label: "Renew")
@fees [late: 0.5, "lost book": 20]

declare task find_book,
  description: "Looks a title up",
  in: %{type: "object", required: ["title"]}

task find_book when _args.title != nil do
  _hits = @books[title: _args.title]
    |> sort(field: "year")
  return _hits[-1]
end

function fine(_days :: %{type: "number"}) :: %{type: "number"} do
  return if _days > 0, do: _days * @fees.late, else: 0
end

dialog main do
  _card = ask "Card number?", timeout: "5m"
  branch do
    _card not in cards -> say _"Unknown card"
    !user.adult ->
      say """
      Hello #{user.first_name || "reader #{_card}"},
        welcome back.
      """
  else
    repeat _book in loans do say _book.title; pause 1 end
  end
  once do
    say "Tip: we open on Sundays."
  after
    show location [lat: 1.5, lon: 2]
  end
  dialog trigger: @renew when loans, do: invoke renew
end

test "greets" do
  mock find_book do return nil end
  expect "card"
end
'''


def shape(node):
    """A tree in one line, with every grouping spelled out."""
    match node:
        case tuple():
            return " ".join(shape(item) for item in node if item is not None)
        case str():
            return json.dumps(node)
        case n.Scalar():
            return json.dumps(node.value)
        case n.Name() | n.Constant() | n.Symbol():
            return {n.Constant: "@", n.Symbol: ":"}.get(type(node), "") + node.name
        case n.Interpolation():
            return f"<{shape(node.parts)}>"
        case n.ListOf():
            return f"[{shape(node.items)}]"
        case n.MapOf():
            return "{" + shape(tuple(zip(node.keys, node.values, strict=True))) + "}"
        case n.Index():
            return f"{shape(node.target)}[{shape(node.key)}]"
        case n.Unary():
            return f"({node.operator}{shape(node.operand)})"
        case n.Binary():
            return f"({shape(node.left)} {node.operator} {shape(node.right)})"
        case n.Assign():
            return f"({shape(node.target)} = {shape(node.value)})"
        case n.Clause():
            return f"({shape(node.head)} -> {shape(node.body)})"
        case n.Block():
            parts = {"do": node.body + node.clauses, "else": node.otherwise, "after": node.after}
            return " ".join(f"{word} {shape(part)}" for word, part in parts.items() if part is not None)
    return f"{node.name}({shape((*node.arguments, node.options, node.block))})"


def body(text):
    return parse(f"dialog main do\n{text}\nend\n", "a.bubble")[0].body


def problem(text):
    with pytest.raises(ScriptError) as raised:
        parse(text, "a.bubble")
    return raised.value.problems[0]


def depth(item):
    if isinstance(item, n.Node):
        return 1 + depth(astuple(item)[1:])
    return max(map(depth, item), default=0) if isinstance(item, tuple) else 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('say "a"; say("a")\nsay ("a")', 'say("a") say("a") say("a")'),
        ('show image "u", class: "c"', 'show(image("u" {"class" "c"}))'),
        ('show image("u"), class: "c"', 'show(image("u") {"class" "c"})'),
        ('x = ask "q",\n  # why\n  timeout:\n 5', '(x = ask("q" {"timeout" 5}))'),
        ("f [0]; f[0]; f -1; f - 1; f-1; f !a; f != a", "f([0]) f[0] f((-1)) (f - 1) (f - 1) f((!a)) (f != a)"),
        ('say _"a" + b, class: "c"', 'say((_("a") + b) {"class" "c"})'),
        ('[_"a", _ "b", _("c"),]', '[_("a") _("b") _("c")]'),
        ("close\nreturn\nreturn -1", "close return return((-1))"),
        ("LLM.compact\nLLM.complete(p, a: 1).text", 'LLM.compact() LLM.complete(p {"a" 1})["text"]'),
        ("task = test; dialog.x = function", '(task = test) (dialog["x"] = function)'),
        ("a.end.in = [do_it: 1, in: 2, end: 3, nil: 4]", '(a["end"]["in"] = {"do_it" 1 "in" 2 "end" 3 "nil" 4})'),
        ("[do: 1, else: 2]; f(a: 1, else: 2)", '{"do" 1 "else" 2} f({"a" 1 "else" 2})'),
        ('%{"a b" => 1, k => 2, "c#{d}": 3, Accept: :json}', '{"a b" 1 k 2 <"c" d> 3 "Accept" :json}'),
        ("jobs[paid: false].flag = ok?", '(jobs[{"paid" false}]["flag"] = ok?)'),
        ("[1_000, 0xFF, 1.5e3, 2e-1, 007, 1..3]", "[1000 255 1500.0 0.2 7 (1 .. 3)]"),
        ("a = b = 1 + 2 * -c.d - 3", '(a = (b = ((1 + (2 * (-c["d"]))) - 3)))'),
        ("a or b and c == d < e", "(a || (b && (c == (d < e))))"),
        ("a ++ b <> c in d", "((a ++ (b <> c)) in d)"),
        ("a not in b; not a[0] in b; (not a) in b; not a == b", "(!(a in b)) (!(a[0] in b)) ((!a) in b) ((!a) == b)"),
        ("a + 1 |> f\n\n  # then\n  |> g(2) > 3", "(g(f((a + 1)) 2) > 3)"),
        ("(a\n+ b)\nc +\nd\ne\n&& f", "(a + b) (c + d) (e && f)"),
        ("if valid x do a else b end", "if(valid(x) do a else b)"),
        ("if f(x) do\na\nend; if(x) do a end; if(x, do: a, else: b)", "if(f(x) do a) if(x do a) if(x do a else b)"),
        ('if has x, 1, do: say "a", class: 1, else: say "b"', 'if(has(x 1) do say("a" {"class" 1}) else say("b"))'),
        ("x = if c do 1 end; say if c, do: 1, else: 2", "(x = if(c do 1)) say(if(c do 1 else 2))"),
        ("f(if c do\na\nb\nend)", "f(if(c do a b))"),
        ("if a do b else if c do d end end", "if(a do b else if(c do d))"),
        ("repeat v in list do v end", "repeat((v in list) do v)"),
        ("repeat v in a || b |> f do v end", "repeat((v in (a || f(b))) do v)"),
        ("mock find do 1 end; random do a; b end", "mock(find do 1) random(do a b)"),
        ("once do a after b end", "once(do a after b)"),
        ("branch x do\n1 -> a\nb\n2 ->\n3 ->\nc\nelse\nd\nend", "branch(x do (1 -> a b) (2 -> ) (3 -> c) else d)"),
        (
            'buttons "t" do\n"A" -> event "e", 1\n"B" -> open u\nend',
            'buttons("t" do ("A" -> event("e" 1)) ("B" -> open(u)))',
        ),
        ('"a#{"b#{%{c: 1}.c}"} # d"', '<"a" <"b" {"c" 1}["c"]> " # d">'),
    ],
)
def test_statements(text, expected):
    assert shape(body(text)) == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'"a\n\t\"\\ \#{b}"', 'a\n\t"\\ #{b}'),
        (r'"\u00e9 \u{1F600} \ud83d\ude00 \x41"', "é 😀 😀 A"),
        (r'"/\d+\s\b\./"', r"/\d+\s\b\./"),
        ('"one\n  two"', "one\n  two"),
        ('"do:"', "do:"),
        ('""', ""),
        ('"""  \n  a "b"\n\n    c\\\n  d\n  """', 'a "b"\n\n  cd\n'),
        ('"""\n\ta\n\t"""', "a\n"),
        ('"""\n"""', ""),
    ],
)
def test_strings(text, value):
    assert body(text)[0].value == value


def test_forms():
    renew, fees, declared, task, function, main, test = parse(LIBRARY, "a.bubble")
    assert (renew.name, shape(renew.value)) == ("renew", 'intent({"match" "renew | extend" "label" "Renew"})')
    assert shape(fees.value) == '{"late" 0.5 "lost book" 20}'
    assert (declared.kind, declared.name, [*declared.options.pairs()]) == ("task", "find_book", ["description", "in"])
    assert shape(task.guard) == '(_args["title"] != null)'
    assert [(p.name, shape(p.schema)) for p in function.parameters] == [("_days", shape(function.returns))]
    [inner] = main.inner
    assert (inner.name, shape((inner.options, inner.guard, inner.body))) == (
        "",
        '{"trigger" @renew} loans invoke(renew)',
    )
    assert inner.source == "dialog trigger: @renew when loans, do: invoke renew"
    assert (test.kind, test.name) == ("test", "greets")


def test_interpolation_has_true_places_and_a_template():
    tree = tuple(parse(LIBRARY, "a.bubble"))
    outer, _ = (node for node in n.walk(tree) if isinstance(node, n.Interpolation))
    assert outer.template == 'Hello #{user.first_name || "reader #{_card}"},\n  welcome back.\n'
    for node in n.walk(tree):
        if isinstance(node, n.Name):
            assert LIBRARY.split("\n")[node.place.line - 1][node.place.column - 1 :].startswith(node.name)


def test_the_way_a_file_was_saved_changes_nothing():
    clean = parse(LIBRARY, "a")
    assert parse("\ufeff" + LIBRARY.replace("\n", "\r\n"), "a") == clean
    for indent in "\t", "\u00a0":
        text = re.sub(r"(?m)^ {1,6}", lambda match, indent=indent: indent * len(match[0]), LIBRARY)
        assert [shape(form.body) for form in parse(text, "a")[3:]] == [shape(form.body) for form in clean[3:]]


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("say ‸'hi'", "double quotes"),
        ("say ‸“hi”", "straight double quotes"),
        ("x = ‸{a: 1}", "`%{key: value}`"),
        ("x = ‸{1, 2}", "no tuples"),
        ("‸// note", "starts with `#`"),
        ("n ‸+= 1", "count = count + 1"),
        ("n‸++\n  say n", "count = count + 1"),
        ("x = ‸fn a -> a end", "no anonymous functions"),
        ("[a, b] ‸= pair", "no pattern matching"),
        ("@limit ‸= 1", "constants cannot change"),
        ("x = ‸True", "write `true`"),
        ("pause ‸15m", "double quotes"),
        ("x = ‸1.0e999", "too large"),
        ("x = ‸9223372036854775808", "too large"),
        pytest.param("x = ‸" + "9" * 9000, "too large", id="huge"),
        pytest.param("x = ‸0x" + "F" * 9000, "too large", id="huge-hex"),
        ('say "a\n b ‸\\ud800"', "not a character"),
        ('say "‸\\u{110000}"', "not a character"),
        ('say "C:‸\\users"', "`\\\\` for a backslash"),
        ("x = ‸\u200b1", "U+200B"),
        ('say ‸"hi\n  say "there"', "string is never closed"),
        ('say ‸"hi\n  say " there"', "string is never closed"),
        ('say ‸"hi', "string is never closed"),
        ('say "hi ‸#{name"\n  say "there"', "missing `}`"),
        ('say ‸"""\n  hi', 'missing `"""`'),
        ('say ‸"""hi"""', "on the lines between"),
        ('say "the "‸big" one"', 'as `\\"`'),
        ('say‸("a"\n  say "b"', "missing `)`"),
        ("say(‸[1, 2)", "missing `]`"),
        ("say(1)‸)", "closes nothing"),
        ('ask "q" ‸timeout: 5', "comma"),
        ("x = [\n  a\n  ‸b\n  ]", "comma"),
        ('say "a",\n‸', "remove the comma"),
        ('ask timeout: 5, ‸"q"', "go before the pairs"),
        ("x = [1, a‸: 2]", "not both"),
        ("x = name‸.upcase()", "`upcase(value)`"),
        ("x ‸|> 1", "followed by a call"),
        ("‸if a\n    b\n  end", "end its line with `do`"),
        ("if a do\n    b\n  ‸elif c do\n    d\n  end", "`branch do`"),
        ("if a do\n    b\n  ‸else if c do\n    d\n  end", "`branch do`"),
        ("if a do\n    b\n  else\n    c\n  ‸else\n    d\n  end", "one `else`"),
        ("if a do\n    ‸dialog b, do: c\n  end", "directly inside a dialog"),
        ("if a do b end\n  ‸else\n  c", "belongs to no `if`"),
        ("a ‸-> b", "belongs in a `branch`"),
        ("‸@limit 5", "top level"),
        ("say 1\n  2 ‸-> a", "only a `branch` or `buttons`"),
    ],
)
def test_mistakes_in_a_dialog(marked, advice):
    test_mistakes_in_a_file(f"dialog main do\n  {marked}{'' if marked[-1] == '‸' else chr(10)}end\n", advice)


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ('‸say "hi"', "inside a block"),
        ("@limit ‸= 5", "without `=`"),
        ("dialog main‸\n  say 1\nend", "`do` to start the dialog"),
        ("dialog ‸do\nend", "the name of the dialog"),
        ("dialog main ‸trigger: 1 do\nend", "follow a comma"),
        ("‸test greets do\nend", "title"),
        ("declare ‸function f", "`task` or `dialog`"),
        ("dialog main do\nend\n‸end", "closes nothing"),
    ],
)
def test_mistakes_in_a_file(marked, advice):
    before = marked[: marked.index("‸")].split("\n")
    text = marked.replace("‸", "")
    found = problem(text)
    assert advice in found.message
    assert (found.code, found.place) == ("syntax", Location("a.bubble", len(before), len(before[-1]) + 1))
    assert found.excerpt == text.split("\n")[len(before) - 1]


def test_sigils_are_unsupported():
    assert problem("@words ~w(a b)").code == "unsupported"


NESTED = """\
dialog main do
  repeat 2 do
    if a do
      branch do
        a ->
          if b do
            c
          end
        b -> d
      end
    else
      e
    end
  end
  dialog trigger: "x" do
    f
  end
  dialog trigger: "y" do
    g
  end
end
task first do
  h
end
@limit 5
dialog last do
  i
end
"""


@pytest.mark.parametrize("missing", [i for i, line in enumerate(NESTED.split("\n")) if line.strip() == "end"])
@pytest.mark.parametrize("indent", ["  ", "\t"])
def test_a_missing_end_points_at_the_block_left_open(missing, indent):
    lines = NESTED.split("\n")
    margin = lines[missing].removesuffix("end")
    opener = max(i for i in range(missing) if re.fullmatch(rf"{margin}\w.* do", lines[i]))
    found = problem("\n".join(lines[:missing] + lines[missing + 1 :]).replace("  ", indent))
    assert "add its `end`" in found.message
    assert found.place.line == opener + 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *[("", tail) for tail in (" + 1", " ++ a", ".a", "[0]", " |> f", " not in b", " = a")],
        *[(head, "") for head in ("!", "f ", "f a: ", "if a, do: ", "not a in ")],
        *[
            ("(", ")"),
            ("[", "]"),
            ("f(", ")"),
            ("%{a: ", "}"),
            ("[a: ", "]"),
            ('"#{', '}"'),
            ("a[", "]"),
            ("a[k: ", "]"),
        ],
        *[('["#{', '}": 1]'), ('%{"#{', '}": 1}'), ('_"#{', '}"'), ("(", " + 1 + 1 + 1)"), ("(1 not in ", ")")],
        *[("if a do\n", "\nend"), ("branch do\na -> ", "\nend"), ("dialog a do\n", "\nend")],
    ],
)
def test_nesting_is_bounded(before, after):
    def script(levels):
        return f"dialog main do\n{before * levels}a{after * levels}\nend"

    assert f"more than {MAX_NESTING} deep" in problem(script(2000)).message
    limit = sys.getrecursionlimit()
    for levels in range(MAX_NESTING, 20, -1):
        try:
            [tree] = parse(script(levels), "a")
            break
        except ScriptError:
            continue
    sys.setrecursionlimit(5000)
    try:
        assert depth(tree) <= MAX_NESTING
    finally:
        sys.setrecursionlimit(limit)


def test_long_chains_and_long_lists_are_fine():
    chain, items = body(" + ".join("a" * 100) + "\n[" + "a.b + 1, " * 1000 + "]")
    assert (depth(chain), len(items.items)) == (100, 1000)


PIECES = re.findall(r"\w+|\s+|.", LIBRARY)
EDITS = st.tuples(
    st.integers(0, len(PIECES)),
    st.integers(0, 3),
    st.sampled_from([*PIECES, '"""', "#{", "\\", "\r"]) | st.text(max_size=2),
)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.lists(EDITS, max_size=3))
def test_any_text_gives_a_tree_or_a_located_error(edits):
    pieces = list(PIECES)
    for start, length, piece in edits:
        pieces[start : start + length] = [piece]
    text = "".join(pieces)
    try:
        places = [node.place for node in n.walk(tuple(parse(text, "a"))) if isinstance(node, n.Expression)]
    except ScriptError as error:
        [found] = error.problems
        assert found.excerpt == re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))[found.place.line - 1]
        assert 1 <= found.place.column <= len(found.excerpt) + 1
    else:
        assert len(places) == len(set(places))

"""Changing a value in place is never seen, and spares a loop from copying."""

import copy
import json
from random import Random

import pytest
from msgspec.structs import replace

from cuecard.interpreter.registry import BUILTINS

HELPERS = """
function same(_value), do: return _value
function extended(_list) do _list = _list + [7]; return _list end
function guarded(_list) when (_list[0] = 8) == 0, do: return nil
function guarded(_list), do: return _list
task append do a.list = a.list + [5]; return 6 end
task overwrite do b.rows[0].n = 4; return 3 end
"""


class Model:
    """Writes random statements, and works out their effect on values that it copies at every turn.

    Each variable is a record: `%{list: [...], rows: [%{n: 0, list: [...]}, ...], seen: %{...}}`.
    """

    def __init__(self, seed):
        self.random = Random(seed)
        self.values = {name: {"list": [0], "rows": [{"n": 0, "list": [0]}], "seen": {}} for name in "abc"}

    def place(self, kind):
        """A random path to a value of this kind: as a script writes it, and as its container and key."""
        name, at = self.random.choice("abc"), self.random.choice([0, -1])
        record = self.values[name]
        if kind == "record":
            return name, self.values, name
        if kind == "row":
            return f"{name}.rows[{at}]", record["rows"], at
        if kind == "list" and self.random.random() < 0.5:
            return f"{name}.rows[{at}].list", record["rows"][at], "list"
        return f"{name}.{kind}", record, kind

    def expression(self, kind):
        path, container, key = self.place(kind)
        forms = ["{}", "{}", "same({})", "({} || 1)", "({} || same(1))", "first([{}])", "(if true do {} end)"]
        return self.random.choice(forms).format(path), copy.deepcopy(container[key])

    def statement(self):
        number = self.random.randrange(100)
        return self.random.choice([self.assign, self.append, self.append, self.write, self.write, self.call])(number)

    def assign(self, _):
        kind = self.random.choice(["record", "row", "rows", "list", "seen"])
        (source, value), (path, container, key) = self.expression(kind), self.place(kind)
        container[key] = value
        return f"{path} = {source}"

    def append(self, number):
        kind = self.random.choice(["list", "rows", "seen"])
        path, container, key = self.place(kind)
        source, value = (path, copy.deepcopy(container[key])) if number < 70 else self.expression(kind)
        item_source, item = (f"same({number})", number) if kind == "list" else self.expression("row")
        if kind == "seen":
            container[key] = value | {f"k{number % 3}": item}
            return f"{path} = {source} + %{{k{number % 3}: {item_source}}}"
        container[key] = [*value, item]
        return f"{path} = {source} + [{item_source}]"

    def write(self, number):
        if number < 15:
            path, container, key = self.place("rows")
            for row in container[key]:
                row["n"] = number
            return f"{path}[n: [_gte: 0]].n = {number}"
        if number < 25:
            path, container, key = self.place("record")
            container[key]["seen"] = {"k": number}
            return f"unset {path}.seen; {path}.seen.k = {number}"
        kind, written, inner = self.random.choice([("list", "[0]", 0), ("row", ".n", "n"), ("seen", ".k", "k")])
        path, container, key = self.place(kind)
        container[key][inner] = number
        return f"{path}{written} = {number}"

    def call(self, number):
        """A call that changes a variable, or its own argument, while an earlier operand waits for it."""
        if number < 25:
            self.values["a"]["list"].append(6)
            return "a.list = a.list + [perform append]"
        if number < 50:
            source, value = self.expression("record")
            self.values["b"]["rows"][0]["n"], self.values["c"] = 4, value
            return f"c = first([{source}, perform overwrite])"
        (source, value), (path, container, key) = self.expression("list"), self.place("list")
        container[key] = [*value, 7] if number < 80 else value
        return f"{path} = {'extended' if number < 80 else 'guarded'}({source})"


@pytest.mark.parametrize("seed", range(60))
def test_variables_end_as_if_every_assignment_copied(play, seed):
    model = Model(seed)
    start = [f"{name} = %{{list: [0], rows: [%{{n: 0, list: [0]}}], seen: %{{}}}}" for name in "abc"]
    statements = "\n".join([*start, *(model.statement() for _ in range(40))])
    source = f"dialog main do\n{statements}\nsay json_encode(%{{a: a, b: b, c: c}})\nend\n{HELPERS}"
    assert json.loads(play(source).start().said[0]) == model.values


@pytest.mark.parametrize(
    ("statements", "said"),
    [
        ("conversation.notes.n = 1; tag 1; b = conversation; conversation.notes.n = 2; say b.notes.n", "1"),
        ("message.captures.box.n = 1; message.box.n = 2; say message.captures.box.n", "1"),
        ("a[0] = 1; a[1] = a; a[0] = 2; say string(a)", "[2,[1]]"),
        ("a[0] = 1; repeat x in a do a = a + [x] end; say string(a)", "[1,1]"),
        ("a[0].n = 1; b = last(a); c = a[n: 1]; a[0].n = 2; say string([b, c])", '[{"n":1},[{"n":1}]]'),
        ("a[0].n = 1; b = first([a ++ 2]); a[0].n = 2; say string(b)", '[{"n":1},2]'),
        ("a[0].n = 1; b = a ++ 2; a[0].n = 2; say string(b)", '[{"n":1},2]'),
        ("a.k.n = 1; a.m = 1; b = [a, perform change]; say string(b[0])", '{"k":{"n":1},"m":1}'),
        ("a[0] = 1; b = changed(a); say string([a, b])", "[[1],[2]]"),
        ('a = "x"; b = a; a = "#{a}#{1}#{a}"; say a + b', "x1xx"),
    ],
)
def test_a_copy_made_in_any_way_is_left_alone(play, statements, said):
    source = f"""dialog main do {statements} end
    task change do unset a.m; a.k.n = 2 end
    function changed(_list) when (_list = 0) == 1, do: return nil
    function changed(_list) do _list[0] = 2; return _list end"""
    play(source).user("hi").bot(said)


@pytest.mark.parametrize(
    "look",
    [
        "x = length(items) + items[-1] + last(items) + rows[0].n + length(a.list)",
        'x = seen["k1"] && n in seen && !contains(seen, "z")',
        "if items && items != [] do x = 1 end",
        "x = size(items) + size(seen)",
        "branch items do nil -> x = 1 end",
    ],
)
def test_a_loop_that_also_reads_its_containers_does_not_copy_them(play, monkeypatch, look):
    containers = []
    monkeypatch.setitem(BUILTINS, "inspect", replace(BUILTINS["inspect"], function=containers.append))
    source = f"""dialog main do
      repeat n in 1..20 do
        items = items + [n]; items = (items || []) + [same(n)]; items = items + [perform one]
        a.list = a.list + [n]; seen["k#{{n}}"] = true; rows[n].n = 1
        {look}
        inspect(items); inspect(a.list); inspect(seen); inspect(rows)
      end
    end
    task one, do: return 1
    function same(_value), do: return _value
    function size(_value), do: return length(_value)"""
    play(source).start().bot()
    assert list(map(id, containers)) == list(map(id, containers[:4])) * 20

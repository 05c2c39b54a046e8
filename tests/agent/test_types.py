"""Types as parameters and as answers: what the model is shown, and what gets through."""

import dataclasses
import datetime
import json
import subprocess
import sys
from dataclasses import dataclass, field
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar

import annotated_types as at
import jsonschema_rs
import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Meta
from pydantic import AfterValidator, Field, HttpUrl

from cuecard import Agent, ToolRegistry
from cuecard.errors import UsageError
from cuecard.testing import ScriptedModel, call

T = TypeVar("T")
Positive = Annotated[int, at.Gt(0)]
DAY = datetime.date(2031, 5, 17)


class Taking:
    """A tool with one parameter of this type."""

    def __init__(self, annotation):
        def take(value: annotation):
            self.got.append(value)

        self.got, self.tools = [], ToolRegistry()
        self.tools.tool(take)
        self.schema = json.loads(json.dumps(self.tools.build()[0].function.parameters))

    def send(self, data):
        """The tool's result, which is empty unless the call was refused."""
        agent = Agent(ScriptedModel(call("take", value=data), "Done"), self.tools)
        agent.trigger("Go")
        return agent.messages[2].content

    def allows(self, data):
        return jsonschema_rs.is_valid(self.schema, {"value": data})


@dataclass
class Line:
    count: Annotated[int, Field(gt=0)]
    wrap: int = Field(2, le=3)
    parts: list["Line"] = field(default_factory=list)


@dataclass
class Page(Generic[T]):
    items: list[T]


class Renamed(msgspec.Struct, rename="camel", tag=True):
    line_count: Positive


class Entry(TypedDict):
    count: Positive
    note: NotRequired[Annotated[str, at.MaxLen(2)]]
    rank: Annotated[NotRequired[int], Meta(gt=0)]


class Pair(NamedTuple):
    count: Positive
    place: Path = Path()


@pydantic.dataclasses.dataclass
class Checked:
    count: int = Field(gt=0)


class Strict(pydantic.BaseModel, strict=True):
    on: datetime.date
    size: tuple[int, int]


@pytest.mark.parametrize(
    ("annotation", "good", "value", "bad"),
    [
        (Annotated[int, Field(gt=0, le=100)], 100, 100, 5000),
        (Annotated[int, at.Interval(gt=0, le=100)], 1, 1, 0),
        (Annotated[int, Meta(le=100)], 1, 1, 101),
        (Annotated[int, Field(gt=0), Meta(le=9), at.MultipleOf(2)], 8, 8, 10),
        (Annotated[int | None, Meta(gt=0)], None, None, 0),
        (Annotated[int | None, Field(gt=0)], 1, 1, 0),
        (Positive | None, None, None, 0),
        (pydantic.PositiveInt, 1, 1, -1),
        (pydantic.conint(lt=5), 1, 1, 5),
        (pydantic.StrictInt, 1, 1, "1"),
        (NewType("Count", Positive), 1, 1, 0),
        (Annotated[float, at.MultipleOf(0.5)], 1.5, 1.5, 1.2),
        (Annotated[str, Field(pattern="^a", max_length=2)], "ab", "ab", "abc"),
        (Annotated[str, Field(pattern="^a"), Meta(max_length=2)], "ab", "ab", "b"),
        (Annotated[list[Renamed], Field(min_length=1)], [{"type": "Renamed", "lineCount": 1}], [Renamed(1)], []),
        (dict[str, list[Positive]], {"a": [1]}, {"a": [1]}, {"a": [0]}),
        (tuple[Positive, ...], [1], (1,), [1, 0]),
        (Line, {"count": 1, "parts": [{"count": 2}]}, Line(1, 2, [Line(2, 2)]), {"count": 1, "parts": [{"count": 0}]}),
        (Line, {"count": 1, "wrap": 3}, Line(1, 3), {"count": 1, "wrap": 4}),
        (Page[Positive], {"items": [1]}, Page([1]), {"items": [0]}),
        (Entry, {"count": 1}, {"count": 1}, {"count": 1, "note": "long"}),
        (Pair, {"count": 1}, Pair(1), {"count": 0}),
        (Path, "a/b.txt", Path("a/b.txt"), 5),
        (HttpUrl, "https://example.com/a", HttpUrl("https://example.com/a"), ""),
        (Checked, {"count": 1}, Checked(1), {"count": 0}),
        (Strict, {"on": "2031-05-17", "size": [1, 2]}, Strict(on=DAY, size=(1, 2)), {"on": "", "size": ["1", 2]}),
    ],
)
def test_the_schema_and_the_check_both_keep_a_limit(annotation, good, value, bad):
    tool = Taking(annotation)
    assert (tool.send(good), tool.send(bad)[:7], tool.got) == ("", "Error: ", [value])
    assert (tool.allows(good), tool.allows(bad)) == (True, False)


@pytest.mark.parametrize(
    ("annotation", "good", "value", "bad"),
    [
        (Annotated[Decimal, Field(gt=0)], "1.50", Decimal("1.50"), "NaN"),
        (Annotated[Decimal, Field(decimal_places=2)], "1.50", Decimal("1.50"), "1.505"),
        (Annotated[float, at.Le(5)], 5, 5, "nan"),
        (Annotated[datetime.date, at.Ge(DAY)], "2031-05-17", DAY, "2031-05-16"),
        (Annotated[datetime.time, at.Timezone(None)], "10:00:00", datetime.time(10), "10:00:00Z"),
        (at.LowerCase[str], "a", "a", "A"),
        (Annotated[str, AfterValidator(int), at.Lt(5)], "4", 4, "5"),
        (IPv4Address, "192.0.2.1", IPv4Address("192.0.2.1"), "192.0.2"),
    ],
)
def test_a_limit_that_a_schema_cannot_state_holds_too(annotation, good, value, bad):
    tool = Taking(annotation)
    assert (tool.send(good), tool.send(bad)[:7], tool.got) == ("", "Error: ", [value])


def test_the_model_is_told_of_limits_and_of_where_it_broke_one():
    described = Taking(Annotated[datetime.date, "The day.", at.Ge(DAY)]).schema["properties"]["value"]
    assert described["description"] == "The day. Must be a value >= 2031-05-17."
    deep = {"count": 1, "parts": [{"count": 0}]}
    assert Taking(Line).send(deep) == "Error: Expected a value > 0 - at `$.value.parts[0].count`"
    assert Taking(list[Checked]).send([{"count": 0}]).endswith("greater than 0 - at `$.value[0].count`")


def test_a_field_gives_its_default_and_its_description():
    tools = ToolRegistry()

    @tools.tool
    def search(
        words: str = Field(min_length=1, description="What to find."),
        limit: int = Field(5, le=10),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        *,
        page: Annotated[int, Field(default=1)],
    ):
        return [words, limit, tags, page]

    schema = tools.build()[0].function.parameters
    assert (schema.required, schema.properties.words.description) == (["words"], "What to find.")
    agent = Agent(ScriptedModel([call("search", words="a"), call("search", words="a", limit=11)], "Done"), tools)
    agent.trigger("Go")
    assert (agent.messages[2].content, agent.messages[3].content[:7]) == ('["a",5,[],1]', "Error: ")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(-5, 5), st.integers(-5, 5), st.integers(1, 3), st.lists(st.integers(-6, 6), max_size=3))
def test_the_three_libraries_limits_agree_with_their_schemas(low, high, step, data):
    wanted = all(low < number <= high and number % step == 0 for number in data)
    grouped = (at.Interval(gt=low, le=high), at.MultipleOf(step))
    for limits in [Field(gt=low, le=high, multiple_of=step)], [Meta(gt=low, le=high, multiple_of=step)], grouped:
        tool = Taking(list[Annotated[int, *limits]])
        assert (not tool.send(data), tool.allows(data)) == (wanted, wanted)


@dataclass
class Refund:
    order: int


@dataclass
class PartRefund:
    order: int
    amount: int = 0


class Cancel(msgspec.Struct):
    order: int


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


UNIONS = [
    (Refund | PartRefund, {"order": 1, "amount": 2}, PartRefund(1, 2)),
    (list[Refund] | list[PartRefund], [{"order": 1, "amount": 2}], [PartRefund(1, 2)]),
    (Refund | Cancel, {"_type": "Cancel", "order": 1}, Cancel(1)),
    (Refund | Cat | None, {"kind": "cat"}, Cat(kind="cat")),
    (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "dog"}, Dog(kind="dog")),
    (Cat | None, None, None),
    (Refund | dict[str, int], {"order": 1, "more": 2}, {"order": 1, "more": 2}),
    (pydantic.JsonValue, {"a": [1]}, {"a": [1]}),
    (Refund | None, {"order": 1}, Refund(1)),
    (Refund | Cancel | int | str, "3", "3"),
    (datetime.date | Literal["never"], "never", "never"),
]


@pytest.mark.parametrize(("union", "data", "value"), UNIONS)
def test_a_union_as_a_parameter_and_as_an_answer(union, data, value):
    tool = Taking(union)
    assert (tool.send(data), tool.got) == ("", [value])
    assert Agent(ScriptedModel(json.dumps(data))).trigger("Go", output=union).output == value


@dataclass
class Both:
    """All of its parts hold."""

    first: "Both | Either | int"
    second: int


@dataclass
class Either:
    first: "Both | Either | int"
    other: int


def test_unions_that_contain_themselves_do_not_try_every_combination():
    def nested(value, depth):
        return {"first": nested(value, depth - 1), "other": 2} if depth else value

    tool = Taking(Both | Either)
    assert (tool.send(nested(1, 40)), type(tool.got[0].first.first)) == ("", Either)
    assert 0 < len(tool.send(nested("x", 40))) < 2000
    assert tool.send(nested(1, 99)) in ("", "Error: the data is nested too deep")
    inner = {"first": 1, "second": 2}
    assert tool.allows({"_type": "Both", "first": inner | {"_type": "Both"}, "second": 2})
    assert not tool.allows({"_type": "Both", "first": inner, "second": 2})
    assert tool.schema["$defs"]["Both"]["description"] == "All of its parts hold."


def test_classes_that_look_alike_are_never_guessed_at():
    tool = Taking(Refund | Cancel)
    assert '"_type": "Refund"' in tool.send({"order": 1})
    assert "`order`" in tool.send({"_type": "Cancel"})
    assert "as Cancel" in tool.send([])
    assert not tool.got
    assert (tool.allows({"order": 1}), tool.allows({"_type": "Cancel", "order": 1})) == (False, True)
    assert "_type" not in json.dumps(Taking(Cat | Dog).schema)


@pytest.mark.parametrize(
    "annotation",
    [dataclasses.Field, Annotated[dataclasses.Field, at.Gt(0)], Annotated[Cancel, AfterValidator(print)]],
)
def test_a_type_that_cannot_be_checked_is_refused(annotation):
    with pytest.raises(UsageError, match="tool `take`"):
        Taking(annotation)


def test_pydantic_is_not_imported_for_other_types():
    program = """
import dataclasses, pathlib, sys, typing, annotated_types
from cuecard import Agent, ToolRegistry
from cuecard.testing import ScriptedModel, call
A, B = (dataclasses.make_dataclass(name, [(name, pathlib.Path)]) for name in "AB")
def take(count: typing.Annotated[int, annotated_types.Gt(0)]): return iter([count])
tools = ToolRegistry()
tools.tool(take)
print(Agent(ScriptedModel(call("take", count=1), '{"B": "b"}'), tools).trigger("Go", output=A | B).output.B)
print("pydantic" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["b", "False"]


class Payment(pydantic.BaseModel):
    amount: float


@pytest.mark.parametrize(
    ("annotation", "data"),
    [(float, "NaN"), (Decimal, "-nan"), (list[float | None], [1, "nan"]), (Payment, {"amount": "NaN"})],
)
def test_nan_is_no_number(annotation, data):
    tool = Taking(annotation)
    assert ("got NaN" in tool.send(data), tool.got) == (True, [])


def test_nan_is_a_name():
    tool = Taking(tuple[str, Payment, Path])
    assert (tool.send(["Nan", {"amount": 1}, "a"]), tool.got) == ("", [("Nan", Payment(amount=1), Path("a"))])

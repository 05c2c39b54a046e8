"""What the model reads of a tool's result."""

import asyncio
import base64
import datetime
import itertools
import json
import sqlite3
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from ipaddress import ip_network
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest

from cuecard import Agent, Bot, Image, ToolRegistry
from cuecard.errors import UsageError
from cuecard.testing import ScriptedModel, call
from tests.support.provider_talk import APIS, client_of

PNG = b"\x89PNG\r\n\x1a\n"
PART = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"}}


def read(handler, **options):
    tools = ToolRegistry()
    tools.add("look", "Look", {}, handler, **options)
    agent = Agent(ScriptedModel(call("look"), "Done"), tools, max_tokens=0)
    asyncio.run(agent.trigger_async("Go"))
    return agent.messages[2].content


class Opaque:
    pass


@dataclass
class Holder:
    held: object


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"fraud": np.False_, "score": np.float64(0.5), "count": np.int64(3)}, '{"fraud":false,"score":0.5,"count":3}'),
        (np.arange(2000), json.dumps(list(range(2000)), separators=(",", ":"))),
        (np.array(["2031-05-17"], "datetime64[ns]"), '["2031-05-17T00:00:00.000000000"]'),
        (Holder(MappingProxyType({"a": deque([1])})), '{"held":{"a":[1]}}'),
        ({"a": 1}.items(), '[["a",1]]'),
        ([Path("a"), ip_network("10.0.0.0/8"), ValueError("no")], '["a","10.0.0.0/8","no"]'),
        (Decimal("1.50"), "1.50"),
        ("café".encode(), "café"),
        (datetime.datetime(2031, 5, 17), "2031-05-17 00:00:00"),
        ({(1, 2): 3}, "{(1, 2): 3}"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_of_other_libraries(result, text):
    assert read(lambda _: result) == text


def test_a_data_frame_goes_whole_and_with_an_index_that_means_something():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"shop": ["a", "b"] * 50, "sold": range(100)})
    assert json.loads(read(lambda _: frame)) == [{"shop": "ab"[n % 2], "sold": n} for n in range(100)]
    assert read(lambda _: frame.groupby("shop").sum()) == '[{"shop":"a","sold":2450},{"shop":"b","sold":2500}]'
    assert read(lambda _: frame.groupby("shop").sold.sum()) == '{"a":2450,"b":2500}'
    days = pandas.DataFrame({"on": pandas.to_datetime(["2031-05-17", None]), "n": [1.5, None]})
    first, second = json.loads(read(lambda _: days))
    assert (first["on"][:10], second) == ("2031-05-17", {"on": None, "n": None})


def test_columns_of_one_name_all_arrive():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        rows = connection.execute("select 1 as id, 2 as id, 3 as id").fetchall()
    assert read(lambda _: rows) == '[{"id":1,"id_2":2,"id_3":3}]'
    pandas = pytest.importorskip("pandas")
    assert read(lambda _: pandas.DataFrame([[1, 2]], columns=["id", "id"])) == '[{"id":1,"id_2":2}]'
    assert read(lambda _: pandas.Series([1, 2], index=["id", "id"])) == '{"id":1,"id_2":2}'


def test_a_cursor_is_read_on_the_thread_that_made_it():
    def rows(_):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.row_factory = sqlite3.Row
            yield connection.execute("select 1 as id, 'mug' as item")

    assert read(rows, timeout=60) == '[[{"id":1,"item":"mug"}]]'


def test_generators_run_and_may_fail():
    async def later(_):
        yield 1
        yield 2

    assert read(later) == read(lambda _: (n for n in (1, 2))) == "[1,2]"
    assert read(lambda _: (1 / n for n in (1, 0))) == "Error: division by zero"


def test_what_has_no_text_or_no_end_fails_and_says_that_the_tool_ran():
    loop = []
    loop.append(loop)
    faults = [(Opaque(), "`Opaque`"), ({"a": [Opaque()]}, "`Opaque`"), (itertools.count(), "100,000"), (loop, "itself")]
    for result, fault in faults:
        text = read(lambda _, result=result: result)
        assert text.startswith("Error: the tool ran, but") and fault in text


def test_bytes_that_are_no_text_fail():
    assert "not UTF-8" in read(lambda _: b"\x89PNG")


def test_images_in_a_result():
    assert read(lambda _: Image(PNG)) == [PART]
    assert read(lambda _: ("Front", Image(PNG))) == [{"type": "text", "text": "Front"}, PART]
    assert read(lambda _: {"front": Image(PNG)}) == [{"type": "text", "text": '{"front":"[image 1]"}'}, PART]


@pytest.mark.parametrize("api", APIS)
def test_images_reach_each_format_and_are_stored(provider, api, tmp_path):
    (file := tmp_path / "a.jpg").write_bytes(PNG)
    tools = ToolRegistry()
    tools.add("look", "Look", {}, lambda _: Image(file))
    stored = {"store": tmp_path / "a.db", "conversation_id": "c"}
    Agent(client_of(provider.script(call("look"), "Same"), api), tools, **stored).trigger(["This?", Image(PNG)], 2)
    sent = provider.model.requests[-1].messages
    assert sum(PART in message.content for message in sent if isinstance(message.content, list)) == 2
    assert Agent(None, **stored).messages[0].content == [{"type": "text", "text": "This?"}, PART]


@pytest.mark.parametrize(
    ("source", "fault"),
    [("a.png", "`Path`"), (b"<svg", "PNG"), (PNG * 3_000_000, "20 MiB")],
    ids=["name", "type", "size"],
)
def test_what_is_no_image(source, fault):
    with pytest.raises(UsageError, match=fault):
        Image(source)


def test_a_bots_python_tools_keep_limits_and_give_data_and_images(tmp_path):
    (tmp_path / "app.yaml").write_text("tools: tools.py")
    (tmp_path / "tools.py").write_text(f"""
from typing import Annotated
from pydantic import Field
from cuecard import Image

def count(to: Annotated[int, Field(le=3)] = Field(2)):
    yield from range(to)

def photo():
    return Image({PNG!r})
""")
    (tmp_path / "main.bubble").write_text("""
dialog main do
  say "#{length(perform count)}"
  agentloop(LLM.prompt(text: "Help", tools: [%{type: "task", task: "count"}, %{type: "task", task: "photo"}]))
end
""")
    model = ScriptedModel([call("count", to=3), call("count", to=4), call("photo")], "Done")
    actions = Bot.load(tmp_path, client=model).conversation().start()
    assert [action.payload.message for action in actions if action.type == "text"] == ["2", "Done"]
    counted, refused, shown = (message.content for message in model.requests[-1].messages[-3:])
    assert (counted, refused[:7], shown) == ("[0,1,2]", "Error: ", [PART])

import pytest

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.matching import utterance
from tests.support.builtins import call

LAMPS = [
    {"_id": "a", "name": "Desk lamp", "price": 20, "tags": ["led", "new"], "size": {"w": 10}},
    {"_id": "b", "name": "Floor lamp", "price": 80, "tags": ["led"], "size": {"w": 40}},
    {"_id": "c", "name": "Lampshade"},
]


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ([], "abc"),
        ({"_id": "b"}, "b"),
        ({"name": utterance("Desk lamp")}, "a"),
        ({"price": None}, "c"),
        ({"tags": "led", "price": 80}, "b"),
        ({"size": {"w": 10}}, "a"),
        ({"size": {"w": {"_gt": 10}}}, "b"),
        ({"price": {"_eq": 20, "w": 2, "b": True}}, "a"),
        ({"price": {"_ne": 20}}, "bc"),
        ({"price": {"_in": [20, 80]}}, "ab"),
        ({"price": {"_nin": [20]}}, "bc"),
        ({"price": {"_lt": 80}}, "a"),
        ({"price": {"_gte": 20, "_lte": 80}}, "ab"),
        ({"tags": {"_has": ["new", "old"]}}, "a"),
        ({"name": {"_has": "LAMP"}}, "ab"),
        ({"tags": {"_hasnt": "new"}}, "bc"),
        ({"name": {"_regex": "^lamp"}}, "c"),
        ({"name": {"_sim": "flor lamp"}}, "b"),
        ({"_or": {"price": 20, "_id": "c"}}, "ac"),
        ({"_or": [{"price": 20, "_id": "b"}, {"_id": "c"}]}, "c"),
        ({"_and": [{"tags": "led"}, {"tags": "new"}]}, "a"),
        ({"_not": {"tags": "led"}}, "c"),
    ],
)
def test_filter(query, ids):
    assert "".join(lamp["_id"] for lamp in call("filter", LAMPS, query)) == ids


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"price": {"_geo": [1, 2]}}, "unsupported"),
        ({"price": {"_gtee": 1}}, "did you mean `_gte`"),
        ({"price": {"_in": 1}}, "need a list"),
        ({"name": {"_regex": "("}}, "not valid"),
        ("price", "keyword list"),
    ],
)
def test_mistakes(query, message):
    with pytest.raises(ScriptRuntimeError, match=message):
        call("filter", LAMPS, query)

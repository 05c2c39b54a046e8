import pytest

from cuecard.storage import kv


@pytest.mark.parametrize(
    ("like", "keys"),
    [
        ("%", ["A1", "a*", "a1", "a_"]),
        ("a_", ["a*", "a1", "a_"]),
        (r"a\_", ["a_"]),
        ("a*", ["a*"]),
        ("%1", ["A1", "a1"]),
    ],
)
def test_items_are_those_of_one_scope_that_match_and_have_not_expired(database, like, keys):
    with database.transaction() as connection:
        for key in ("a1", "a_", "a*", "A1"):
            kv.put(connection, "mine", key, key.encode(), 11)
        kv.put(connection, "mine", "a2", b"", 10)
        kv.put(connection, "theirs", "a3", b"", None)
        assert kv.items(connection, "mine", 10, like) == [(key, key.encode()) for key in keys]
        assert [kv.get(connection, "mine", key, 10) for key in ("a1", "a2", "a3")] == [b"a1", None, None]

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.errors import StorageError, UsageError
from scriptling.ai import memory
from scriptling.runtime import kv

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(), values, max_size=3),
    max_leaves=6,
)


def python(code, **environment):
    command = [sys.executable, "-c", f"import os; from scriptling.runtime import kv; {code}"]
    return subprocess.Popen(command, env=os.environ | environment)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(), VALUES)
def test_a_value_comes_back_as_it_went_in(key, value):
    store = kv.open(":memory:values")
    assert store.set(key, value) is None
    assert repr(store.get(key, default="absent")) == repr(value)
    assert store.keys() == [key]
    store.close()


def test_values_are_copies_and_records(store):
    store.set("order", order := {"lines": [{"sku": "m1"}]})
    order["lines"].clear()
    store.get("order").lines.clear()
    assert store.get("order").lines[0].sku == "m1"


@pytest.mark.parametrize(("key", "value"), [(1, "x"), ("k", {1: "x"}), ("k", [b"x"]), ("k", {"x"})])
def test_what_would_not_come_back_is_refused(store, key, value):
    store.set("k", "before")
    with pytest.raises(TypeError):
        store.set(key, value)
    assert store.get("k") == "before"


def test_an_expired_key_is_absent_everywhere(store, wait):
    store.set("code", 7, ttl=10)
    store.set("kept", 1, ttl=10)
    store.set("kept", None, ttl=-1)
    wait(2.5)
    assert (store.incr("code"), store.ttl("code"), store.ttl("kept"), store.exists("kept")) == (8, 7, -1, True)
    wait(7.5)
    assert (store.get("code", "gone"), store.exists("code"), store.ttl("code")) == ("gone", False, -2)
    assert store.keys() == ["kept"]
    assert (store.incr("code", delta=3), store.ttl("code")) == (3, -1)


def test_writes_remove_expired_rows(store, wait):
    for number in range(20):
        store.set(f"old{number}", number, ttl=1)
    wait(1)
    store.set("a", 1)
    store.set("b", 2)
    with store.transaction() as connection:
        assert connection.execute("SELECT count(*) FROM entries").fetchone() == (2,)


@pytest.mark.parametrize(
    ("pattern", "keys"),
    [
        ("a*", ["a", "a/b", "ab"]),
        ("a?", ["ab"]),
        ("[Aé]*", ["A%", "é"]),
        ("A%", ["A%"]),
        ("a%", []),
        ("*b", ["a/b", "ab"]),
    ],
)
def test_keys_match_a_glob(store, pattern, keys):
    for key in ("é", "ab", "a/b", "a", "A%"):
        store.set(key, 0)
    assert store.keys(pattern) == keys


@pytest.mark.parametrize(("value", "delta"), [("3", 1), (1.5, 1), (True, 1), (None, 1), (1, 0.5)])
def test_incr_overwrites_no_other_value(store, value, delta):
    store.set("n", value)
    with pytest.raises(TypeError, match="whole numbers"):
        store.incr("n", delta)
    assert store.get("n") == value


def test_delete_and_clear_leave_memories(store, mem):
    mem.remember("Lena rows")
    store.set("a", 1)
    store.set("b", 2)
    assert (store.delete("a"), store.delete("a"), store.keys()) == (None, None, ["b"])
    assert (store.clear(), store.keys(), mem.count()) == (None, [], 1)


def test_closing_reaches_every_holder(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    first, second = kv.open(tmp_path / "data"), kv.open(f"{tmp_path}/link/./data/")
    first.set("k", 1)
    mem = memory.new(second)
    first.close()
    for call in (lambda: second.get("k"), mem.count):
        with pytest.raises(UsageError, match="closed"):
            call()
    reopened = kv.open(tmp_path / "data")
    second.close()
    assert reopened.get("k") == 1


def test_a_store_in_memory_is_shared_by_name_until_closed():
    kv.open(":memory:one").set("k", 1)
    assert (kv.open(":memory:one").get("k"), kv.open(":memory:two").get("k")) == (1, None)
    kv.open(":memory:one").close()
    assert kv.open(":memory:one").keys() == []


def test_a_bad_place_is_named(tmp_path):
    (tmp_path / "cuecard.db").write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match="damaged"):
        kv.open(tmp_path)
    with pytest.raises(StorageError, match="is a file"):
        kv.open(tmp_path / "cuecard.db")
    with pytest.raises(UsageError, match="needs a folder"):
        kv.open("")


def test_processes_and_threads_lose_no_write_even_when_killed(tmp_path):
    code = (
        "from scriptling.ai import memory; store = kv.default; store.close(); mem = memory.new(store);"
        "[(store.incr('n'), mem.remember(f'Locker {n} is free')) for n in range(20)]; os._exit(0)"
    )
    processes = [python(code, SCRIPTLING_KV_STORAGE=str(tmp_path)) for _ in range(2)]
    store = kv.open(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: (store.incr("n"), memory.new(store).remember(f"Locker {n} is free")), range(20)))
    assert [process.wait() for process in processes] == [0, 0]
    assert (store.get("n"), memory.new(store).count()) == (60, 20)

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.language.project.loader import read_source

PARTS = [{"sku": "007", "name": "Chain, long", "price": 1219.5}, {"sku": "120", "name": "Bell", "price": 4}]


def read(text):
    source = read_source({"t.csv": text})
    return source.data["t"], [f"{problem.severity} {problem.place}: {problem.message}" for problem in source.problems]


@pytest.mark.parametrize(
    "text",
    [
        'sku,name,price\n007,"Chain, long",1219.50\n120,Bell,4',
        "sku;name;price\n007;Chain, long;1.219,50\n120;Bell;4\n",
        "sku\tname\tprice\n007\tChain, long\t1,219.5\n120\tBell\t4\n",
        "sep=|\nsku|name|price\n007|Chain, long|1219.5\n120|Bell|4\n",
        "Parts, by size;;\n;;\nsku;name;price\n\n007;Chain, long;1219,5\n;;\n120;Bell;4\n\n",
        'Parts\nsku , name , price,,\n 007 , "Chain, long" , 1219.5,,\nsku,name,price\n120,Bell,4,,\n',
        ',sku,name,price\n,007,"Chain, long",1219.5\n,120,Bell,4\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert read(text) == (PARTS, [])


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("", []),
        ("a,b\n", []),
        ("a,b,c\nTRUE\nfalse,,x", [{"a": True, "b": None, "c": None}, {"a": False, "b": None, "c": "x"}]),
        ("a\nx; y\nz\nw", [{"a": "x; y"}, {"a": "z"}, {"a": "w"}]),
        ("a,b\n1.234,192.168.100.200", [{"a": 1.234, "b": "192.168.100.200"}]),
        (
            "version,phone\n1.9,+3120\n1.10,3121",
            [{"version": "1.9", "phone": "+3120"}, {"version": "1.10", "phone": "3121"}],
        ),
        ('a,b\n5" nail,"two ""x"" ,\nlines"', [{"a": '5" nail', "b": 'two "x" ,\nlines'}]),
    ],
)
def test_cells(text, rows):
    assert read(text) == (rows, [])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a;b\nx;2\ny;1.234", "error t.csv:3:1: `1.234` in the column `b` may be 1.234 or 1234"),
        ('a,b\nx,"1,234"', "error t.csv:2:1: `1,234` in the column `b` may be 1234 or 1.234"),
        ("a,b\nx,1\ny,2,3", "error t.csv:3:1: `3` is in column 3"),
        ("name\nAl\nSmith, J\nBo", "error t.csv:3:1: `J` is in column 2"),
        ("name,\nAl,1\nBo,2", "error t.csv:2:1: `1` is in column 2"),
        ("a,a\n1,2", "error t.csv:1:1: two columns are named `a`"),
        ('a,b\n"x,1\n"y",2', "error t.csv:2:1: this is not CSV"),
        ("a,b\nx,1\ny,n/a\nz,2", "warning t.csv:3:1: the column `b` is read as text, because `n/a`"),
        ("a,b\nx,$1.50\ny,$2", "warning t.csv:2:1: the column `b` is read as text, because `$1.50`"),
        ("a,b\nx,1\nTotal,1", "warning t.csv:3:1: the last row looks like a total"),
    ],
)
def test_doubt_is_named(text, problem):
    [found] = read(text)[1]
    assert found.startswith(problem)


cell = st.text('xy ,;|\t"\n', max_size=5).map("x{}y".format)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.tuples(cell, cell, cell), max_size=4), st.sampled_from(",;\t|"), st.sampled_from([0, csv.QUOTE_ALL]))
def test_what_a_spreadsheet_writes_reads_back(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(["abc", *rows])
    assert read(text.getvalue()) == ([dict(zip("abc", row, strict=True)) for row in rows], [])

"""What each format gives, and what is said of a file that gives nothing."""

import os

import pytest
from fpdf import FPDF
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cuecard import Knowledge
from cuecard.knowledge.articles import MAX_TEXT


def texts(root):
    return [passage.text for passage in Knowledge(root).passages]


def problems(root):
    return [str(problem) for problem in Knowledge(root).problems]


def pdf(*pages, **encryption):
    """Each page is a list of (size, text), or None for a picture."""
    document = FPDF()
    if encryption:
        document.set_encryption(**encryption)
    for page in pages:
        document.add_page()
        if page is None:
            document.image(Image.new("L", (8, 8)))
        for size, text in page or ():
            document.set_font("helvetica", size=size)
            document.multi_cell(0, text=text, new_x="LMARGIN", new_y="NEXT")
    return bytes(document.output())


def test_markdown_is_split_at_headings_which_stay_with_each_passage(folder):
    text = """---
title: Returns
url: https://shop.example/returns
---
Anything can go back.

## Damaged items
### Lamps
Send a **photo** to [us](mailto:help@shop.example).

```
# not a heading
```

Kettles
-------
You have ~~60~~ 30 days. Type <order number> into [the form](https://shop.example/form). <!-- staff: be strict -->

## We never charge for it
"""
    passages = Knowledge(folder({"policy/returns.md": text})).passages
    assert {(one.source, one.title, one.url) for one in passages} == {
        ("policy/returns.md", "Returns", "https://shop.example/returns")
    }
    assert [one.text for one in passages] == [
        "Returns\n\nAnything can go back.",
        "Returns > Damaged items > Lamps\n\nSend a photo to us (help@shop.example).\n\n# not a heading",
        "Returns > Kettles\n\nYou have 30 days. Type <order number> into the form (https://shop.example/form).",
        "Returns > We never charge for it",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "---\ntitle: Returns\n---\nFree.",
        "\ufeff\r\n--- \r\nTitle: 'Returns'\r\n...\r\nFree.\r\n",
        '+++\ntitle = "Returns"\n+++\nFree.',
        "---\n---\n# Returns\nFree.",
        "---\ntitle: Returns\n---\n# Returns\nFree.",
    ],
)
def test_the_spellings_of_a_title(folder, text):
    assert texts(folder({"a.MD": text})) == ["Returns\n\nFree."]


def test_rules_around_prose_are_no_front_matter(folder):
    assert texts(folder({"gift-cards.md": "---\n\nWe sell them.\n\n---\nAlways."})) == [
        "gift cards\n\nWe sell them.\n\nAlways."
    ]


def test_lists_keep_their_numbers_and_cells_their_columns(folder):
    text = "# A\n3. Unplug\n   - gently\n4. Rinse\n\n| Country | Cost |\n|---|---|\n| Peru | $9 |\n| Chad | |"
    assert texts(folder({"a.md": text})) == [
        "A\n\n3. Unplug\n  - gently\n4. Rinse\n\nCountry: Peru | Cost: $9\nCountry: Chad"
    ]


def test_a_merged_cell_counts_for_each_row_and_column(folder):
    table = """<h1>A</h1><table><tr><th>Zone<th>Standard<th>Express<tr><td rowspan=2>EU<td colspan=2>Free
    <tr><td>$4<td>$9</table><article>Related</article>"""
    assert texts(folder({"a.html": table})) == [
        "A\n\nZone: EU | Standard: Free | Express: Free\nZone: EU | Standard: $4 | Express: $9\n\nRelated"
    ]


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
def test_what_pasting_leaves_behind_does_not_undo_a_heading(folder, name):
    text = "#\xa0A\n\n\x1b[32m## B\x1b[0m\n\n<order number>\n"
    assert texts(folder({name: text})) == ["A > B\n\n<order number>"]


def test_mdx_is_read_without_its_imports_and_comments(folder):
    text = "import Tabs from '@theme/Tabs';\n\n# Setup\n\nRun it. {/* staff:\n\nbe strict */}\n\n```\nimport os\n```"
    assert texts(folder({"a.mdx": text})) == ["Setup\n\nRun it.\n\nimport os"]


def test_a_footnote_of_one_word_is_kept(folder):
    assert texts(folder({"a.md": "A fee applies[^1].\n\n[^1]: $5"})) == ["a\n\nA fee applies[^1].\n\n[^1]: $5"]


def test_a_frame_is_left_out_of_a_page_that_is_wrapped_in_a_div(folder):
    page = """<div><header>Sign in</header><h1>Passwords</h1>
    <section><header>To reset it</header>Click.<footer>It is free.</footer></section><footer>Privacy</footer></div>"""
    assert texts(folder({"a.html": page})) == ["Passwords\n\nTo reset it\n\nClick.\n\nIt is free."]


def test_a_page_is_read_without_its_frame(folder):
    page = """<!doctype html><html lang="en"><head><title>Shipping | Shop</title><style>p {}</style>
    <link rel="canonical" href="https://shop.example/shipping"></head><body><nav>Home</nav><header>Log in</header>
    <h1>Shipping <a href="#top">#</a></h1><p>Ca<b>na</b>da &amp;
    Mexico<br>only<script>track()</script><div>From</div><div>$4</div>
    <details><summary>How fast?</summary>Two days.</details><footer>Cookies</footer>"""
    passages = Knowledge(folder({"a.html": page})).passages
    assert [(one.text, one.url) for one in passages] == [
        ("Shipping\n\nCanada & Mexico\nonly\n\nFrom\n\n$4", "https://shop.example/shipping"),
        ("Shipping > How fast?\n\nTwo days.", "https://shop.example/shipping"),
    ]


def test_plain_text_has_underlined_headings(folder):
    text = "Returns\r\n=======\r\n\r\nFree, if a < b.\r\n\r\nLamps\r\n-----\r\nKeep the box."
    assert texts(folder({"a.txt": text})) == ["Returns\n\nFree, if a < b.", "Returns > Lamps\n\nKeep the box."]


def test_a_pdf_is_split_where_the_type_is_larger(folder):
    first = [(24, "Manual"), (16, "Descaling"), (11, "Boil vinegar in the kettle for the café.")]
    root = folder({"a.pdf": pdf(first, None, [(11, "Then rinse."), (16, "Warranty"), (11, "It lasts two years.")])})
    assert texts(root) == [
        "Manual > Descaling\n\nBoil vinegar in the kettle for the café.\nThen rinse.",
        "Manual > Warranty\n\nIt lasts two years.",
    ]
    assert problems(root) == ["a.pdf:1:1: warning: these pages are pictures, and give no text: 2"]


def test_each_row_of_a_table_is_an_article(folder):
    table = 'Our FAQ\nID;Question;Answer;Link\n1;Cost?;"1,200; or\nless";https://shop.example/1\n2;Open?;\n3;When?;<p>007</p>'
    knowledge = Knowledge(folder({"faq.csv": table}))
    assert [(one.title, one.text, one.url) for one in knowledge.passages] == [
        ("Cost?", "Cost?\n\n1,200; or\nless", "https://shop.example/1"),
        ("When?", "When?\n\n007", None),
    ]
    assert list(map(str, knowledge.problems)) == ["faq.csv:5:1: warning: this row has no answer, so it is left out"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.md", "---\ntitle: Returns\n---\n", ""),
        ("a.md", "---\ntitle: Returns: how\n---\nFree.", "this is not YAML"),
        ("a.md", "---\ntitle: Returns\n\nFree.", "has no end"),
        ("a.md", "---\ndraft: true\n---\nFree.", "a draft"),
        ("a.md", b"caf\xe9", "not UTF-8"),
        ("a.md", "Free.".encode("utf-16-le"), "not UTF-8"),
        ("a.txt", b"a" * 5_000_001, "larger than 5,000,000 bytes"),
        ("a.html", "<script>render()</script>", ""),
        ("a.html", "<ul><li>" * 500 + "deep", "nested more than 100 deep"),
        ("a.csv", "", ""),
        ("a.csv", "Cost?,Free\nWhen?,Now", "needs the columns `question` and `answer`"),
        ("a.pdf", b"%PDF-1.4 cut off", "cannot be read as a PDF"),
        ("a.pdf", pdf(None), "OCR"),
        ("a.pdf", pdf([(11, "Free.")], owner_password="a", user_password="b"), "password"),
        ("a.docx", b"PK", "save it as Markdown"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_a_file_that_gives_no_text_is_named_and_the_others_serve(folder, name, content, cause):
    knowledge = Knowledge(folder({name: content, "b.txt": "Fine.", "logo.png": b"\x89", ".hidden.md": "No."}))
    [problem] = knowledge.problems
    assert problem.place.file == name and "gives no text" in problem.message and cause in problem.message
    assert [one.source for one in knowledge.passages] == ["b.txt"]


@pytest.mark.parametrize(
    "url",
    [
        "javascript:alert(1)",
        " JavaScript://a/%0aalert(1)",
        "data:text/html,x",
        "/help",
        "https://a/\\e]8;;",
        "http://[",
    ],
)
def test_a_url_is_a_web_address_or_nothing(folder, url):
    knowledge = Knowledge(folder({"a.md": f'---\nurl: "{url}"\ntitle: "A\\e[2J\\nB"\n---\nFree.'}))
    assert [(one.url, one.title) for one in knowledge.passages] == [(None, "A [2J B")]
    assert "is left out" in knowledge.problems[0].message and "\x1b" not in knowledge.problems[0].message


def test_no_link_leads_out_of_the_folder(folder, tmp_path):
    root = folder({"..data/sub/a.txt": "Mounted.", "../private/b.txt": "Secret."})
    (root / "sub").symlink_to("..data/sub")
    (root / "sub/again").symlink_to(root)
    (root / "out").symlink_to(tmp_path / "private")
    (root / "b.txt").symlink_to(tmp_path / "private/b.txt")
    os.mkfifo(root / "pipe.txt")
    knowledge = Knowledge(root)
    assert [one.source for one in knowledge.passages] == ["sub/a.txt"]
    assert [problem.place.file for problem in knowledge.problems] == ["b.txt", "out"]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(["word", "語", "x" * 700]), st.sampled_from(["", " ", ". ", "\n\n"])), min_size=1
    ),
    st.integers(1, 60),
)
def test_a_long_section_is_cut_to_size_and_loses_nothing(folder, parts, times):
    body = "".join(word + gap for word, gap in parts) * times
    pieces = [text.removeprefix("Title\n\n") for text in texts(folder({"a.txt": f"# Title\n{body}"}))]
    assert max(map(len, pieces)) <= MAX_TEXT
    assert "".join("".join(pieces).split()) == "".join(body.split())

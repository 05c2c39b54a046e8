import os

import pytest

from cuecard.errors import ScriptError, UsageError
from cuecard.language.project.folder import read_folder
from cuecard.language.project.loader import read_source


@pytest.fixture
def bot(tmp_path):
    def write(files):
        for name, data in {"main.bubble": b"", **files}.items():
            path = tmp_path / "shop" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        return tmp_path / "shop"

    return write


def test_only_the_bots_own_files_are_read(bot, tmp_path):
    skipped = [".a.json", ".git/a.json", "env/pyvenv.cfg", "env/a.json", "node_modules/a.json", "~$a.csv", "tools.py"]
    path = bot(
        {"data/a.CSV": b"\xef\xbb\xbfa\r\n1\r\n", "app.yaml": b"", "b/app.yml": b""} | dict.fromkeys(skipped, b"\xff")
    )
    (tmp_path / "outside.json").write_text("1")
    links = {
        "out.json": "../outside.json",
        "up": "..",
        "loop.json": "loop.json",
        "a.yaml": "app.yaml",
        "in.csv": "data/a.CSV",
    }
    for name, target in links.items():
        (path / name).symlink_to(target)
    os.mkfifo(path / "pipe.json")
    files = read_folder(path)
    del files["app.yaml"]
    assert files == {"main.bubble": "", "data/a.CSV": "a\n1\n", "in.csv": "a\n1\n"}


def test_a_script_alone_is_a_bot(bot):
    files = read_folder(bot({"a.json": b"1", "app.yaml": b"title: T"}) / "main.bubble")
    source = read_source(files)
    assert (source.data, source.bot["id"], source.bot["title"]) == ({}, "main", None)


def test_secrets_are_no_part_of_a_version(bot):
    public = b"title: 1.10 $${a}\nlocale: nl-be\ndev: {include: [legacy_agentloop]}\n"
    files = read_folder(bot({"app.yml": public + b"api_key: hush\ntokens:\n  a: ${UNSET}\nenv: {b: hush}"}))
    assert files == read_folder(bot({"app.yml": public}))
    source = read_source(files)
    assert (source.bot["id"], source.bot["title"], source.bot["locale"]) == ("shop", "1.10 ${a}", "nl_BE")
    assert source.includes == ("legacy_agentloop",)


def test_no_bot(bot, tmp_path):
    with pytest.raises(UsageError, match="no such folder or file"):
        read_folder(tmp_path / "missing")
    with pytest.raises(UsageError, match=r"a bot is a \.bubble file"):
        read_folder(tmp_path)


def test_every_unreadable_file_is_named(bot):
    with pytest.raises(ScriptError) as caught:
        read_folder(bot({"a.csv": b"name\ncaf\xe9", "b.json": b" " * 5_000_001}))
    assert str(caught.value).splitlines() == [
        "a.csv:2:4: this is not UTF-8 text; save the file as UTF-8",
        "b.json:1:1: the file is larger than 5,000,000 bytes",
    ]


def test_the_whole_bot_has_a_limit(bot):
    with pytest.raises(UsageError, match="more than 20,000,000 characters"):
        read_folder(bot({f"{n}.json": b" " * 4_500_000 for n in range(5)}))

import pytest
from rich.pretty import pretty_repr

from cuecard.errors import ScriptError
from cuecard.language.project.settings import Server, Settings, read_settings

APP = """\
model: 4.10
api_key: ${KEY}
db: chats.db
env:
  url: ${URL:-http://localhost}/v1
  debug: true
tokens: {crm: 007}
mcp:
  shop: http://localhost/${KEY}
  time:
    command: clock
    args: [--port, 80]
    timeout: ${WAIT}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, strict=True, **environ):
        (tmp_path / "app.yaml").write_text(text)
        return read_settings(tmp_path, environ, strict=strict)

    return read


def test_everything_is_optional(read, tmp_path):
    assert read_settings(tmp_path, {}) == read("# nothing") == read("mcp:\ntitle:") == Settings()


def test_values_stay_text_and_come_from_the_environment(read, tmp_path):
    settings = read(APP, KEY="hush${URL}", WAIT="2.5")
    assert settings == Settings(
        model="4.10",
        api_key="hush${URL}",
        db=str(tmp_path / "chats.db"),
        env={"url": "http://localhost/v1", "debug": "true"},
        tokens={"crm": "007"},
        mcp={
            "shop": Server("http://localhost/hush${URL}"),
            "time": Server(command="clock", args=("--port", "80"), timeout=2.5),
        },
    )
    assert "hush" not in f"{settings} {settings.mcp} {pretty_repr(settings)}"


def test_missing_variables_are_all_named_unless_secrets_are_not_needed(read):
    with pytest.raises(ScriptError) as caught:
        read(APP)
    assert [str(problem.place) for problem in caught.value.problems] == [
        "app.yaml:2:1",
        "app.yaml:9:3",
        "app.yaml:13:5",
    ]
    assert "variable WAIT is not set" in str(caught.value)
    assert read(APP, strict=False).api_key is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title: a\napikey: hush", "2:1: unknown key `apikey`; did you mean `api_key`?"),
        ("mcp:\n  a:\n    bearer: hush", "3:5: unknown key `mcp.a.bearer`; did you mean `bearer_token`?"),
        ("mcp:\n  a: {url: b, timeout: hush}", "2:15: `mcp.a.timeout`: expected a number, got text"),
        ("mcp:\n  a: {bearer_token: hush}", "2:3: an MCP server has either"),
        ("tokens: {a:hush}", "1:10: `tokens.a:…`: expected text, got nothing"),
        ("api_key: *hush", "1:10: this `*` names no"),
        ("api_key: 'hush", "1:10: this is not YAML"),
        ("api_key: ${hush", "1:1: write `${NAME}`"),
        ("api_key:hush", "1:1: expected a map, got text"),
        ("title: ${A}", "1:1: `title` is stored with the bot"),
        ("locale: Dutch", "1:1: a locale looks like"),
        ("dev:\n  include: [legacy_agent]", "2:13: including `legacy_agent` is unsupported; did you mean"),
    ],
)
def test_mistakes_are_located_and_show_no_secret(read, text, message):
    with pytest.raises(ScriptError) as caught:
        read(text, A="hush")
    assert f"app.yaml:{message}" in str(caught.value)
    assert "hush" not in str(caught.value)


def test_two_settings_files(read, tmp_path):
    (tmp_path / "app.yml").touch()
    with pytest.raises(ScriptError, match="keep one"):
        read("")

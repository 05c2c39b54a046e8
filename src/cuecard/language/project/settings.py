"""`app.yaml`: how a bot is run. Any value in it may be a secret, so none is shown in a repr or an error."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from cuecard.errors import Diagnostic, Location, ScriptError, did_you_mean
from cuecard.language.diagnostics import error, place_at
from cuecard.language.project.data import Document, Keys, read_yaml
from cuecard.language.validation import ValidationError, validate
from cuecard.search.names import embedding_complaint
from cuecard.understanding.locales import canonical
from cuecard.understanding.timezones import check_zone

FILES = ("app.yaml", "app.yml")
BOT_FIELDS = ("id", "title", "purpose", "privacy_url", "profile_picture", "locale", "timezone")
INCLUDES = ("legacy_agentloop",)
MAX_FILE_BYTES = 5_000_000

_COLOR = re.compile(r"#([0-9a-f]{3}){1,2}", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?")


class _Private(Struct, frozen=True):
    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}=…' for name in self.__rich_repr__())})"

    def __rich_repr__(self) -> Iterator[str]:  # type: ignore[override]
        return (name for name in self.__struct_fields__ if getattr(self, name))


class Server(_Private, frozen=True):
    """An MCP server: either a `url`, or a `command` to start."""

    url: str | None = None
    bearer_token: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    timeout: Annotated[float, Meta(gt=0)] | None = None


class Dev(Struct, frozen=True):
    include: tuple[str, ...] = ()


class Settings(_Private, frozen=True):
    id: str | None = None
    title: str | None = None
    purpose: str | None = None
    privacy_url: str | None = None
    profile_picture: str | None = None
    color: str | None = None
    locale: str = "en"
    timezone: str | None = None
    dev: Dev = Dev()
    model: str | None = None
    embedding: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    db: str | None = None
    tools: str | None = None
    mcp: dict[str, Server] = {}
    env: dict[str, str] = {}
    tokens: dict[str, str] = {}

    @property
    def bot(self) -> dict[str, str | None]:
        """What scripts read as `bot`, apart from its tokens."""
        return {name: getattr(self, name) for name in BOT_FIELDS}


def read_text(path: Path, file: str) -> str:
    """The text of one of a bot's files, which errors call `file`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise error(Location(file, 1, 1), f"the file is larger than {MAX_FILE_BYTES:,} bytes", "file")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as reason:
        place = place_at(file, reason.object[: reason.start].decode())
        raise error(place, "this is not UTF-8 text; save the file as UTF-8", "file") from None
    except OSError as reason:
        raise error(Location(file, 1, 1), f"cannot read the file: {reason.strerror}", "file") from None


def settings_files(path: str | Path) -> list[Path]:
    return sorted(file for file in Path(path).glob("*") if file.name.lower() in FILES)


def place_of_setting(path: str | Path, key: str) -> Location:
    """Where the bot at `path` has a setting that was read from it."""
    for file in settings_files(path):
        return read_yaml(read_text(file, file.name), file.name, typed=False).place(key)
    return Location(FILES[0], 1, 1)


def read_settings(path: str | Path, environ: Mapping[str, str], *, strict: bool = True) -> Settings:
    """The settings of the bot at `path`, or `ScriptError`. Unless `strict`, a missing variable reads as empty."""
    found = settings_files(path)
    if len(found) > 1:
        raise error(Location(found[1].name, 1, 1), f"the bot also has `{found[0].name}`; keep one", "settings")
    if not found:
        return Settings()
    name = found[0].name
    settings = settings_from(read_yaml(read_text(found[0], name), name, typed=False), environ, strict=strict)
    if settings.db and "://" not in settings.db and settings.db != ":memory:":
        return replace(settings, db=str(Path(path).absolute() / Path(settings.db).expanduser()))
    return settings


def settings_from(document: Document, environ: Mapping[str, str], *, strict: bool) -> Settings:
    errors: list[ValidationError] = []

    def variable(match: re.Match[str], keys: Keys) -> str:
        name, default = match.groups()
        if match[0] == "$${":
            return "${"
        if not name:
            errors.append(ValidationError("write `${NAME}` or `${NAME:-default}`, or `$${` for the characters", *keys))
        elif keys and keys[0] in (*BOT_FIELDS, "dev"):
            errors.append(
                ValidationError(f"`{keys[0]}` is stored with the bot, so it takes no variable; use `env`", *keys)
            )
        elif strict and default is None and name not in environ:
            errors.append(ValidationError(f"the environment variable {name} is not set", *keys))
        return environ.get(name or "") or default or ""

    def expanded(value: Any, keys: Keys) -> Any:
        if isinstance(value, dict):
            return {key: expanded(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [expanded(item, (*keys, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        value = _VARIABLE.sub(lambda match: variable(match, keys), value)
        if len(keys) == 2 and keys[0] == "mcp":
            return {"url": value}
        return (value or None) if len(keys) == 1 or keys[::2] == ("mcp", "timeout") else value

    try:
        settings = validate(expanded(document.value or {}, ()), Settings)
        errors += _cross_check(settings)
        if document.value and "color" in document.value and not document.value["color"]:
            errors.append(
                ValidationError('put the colour in quotes, as "#0b6e4f", since `#` starts a comment', "color")
            )
    except ValidationError as invalid:
        errors.append(invalid)
    if errors:
        raise ScriptError(*(Diagnostic(document.place(*invalid.keys), "settings", str(invalid)) for invalid in errors))
    return replace(settings, locale=canonical(settings.locale))


def _cross_check(settings: Settings) -> Iterator[ValidationError]:
    if not canonical(settings.locale):
        yield ValidationError("a locale looks like `nl`, `en_US` or `de.FORMAL`", "locale")
    if settings.color is not None and not _COLOR.fullmatch(settings.color):
        yield ValidationError('a colour looks like "#0b6e4f", with the quotes', "color")
    try:
        check_zone(settings.timezone, ValueError)
    except ValueError as unknown:
        yield ValidationError(str(unknown), "timezone")
    if settings.embedding and (complaint := embedding_complaint(settings.embedding)):
        yield ValidationError(complaint, "embedding")
    for index, name in enumerate(settings.dev.include):
        if name not in INCLUDES:
            message = f"including `{name}` is unsupported{did_you_mean(name, INCLUDES)}"
            yield ValidationError(message, "dev", "include", index)
    for name, server in settings.mcp.items():
        if (server.url is None) == (server.command is None):
            yield ValidationError("an MCP server has either a `url` or a `command`", "mcp", name)

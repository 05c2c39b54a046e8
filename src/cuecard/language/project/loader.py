"""A bot's texts, parsed: its scripts, data, prompts, intents and translations, and all that is wrong with them."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from cuecard.errors import Diagnostic, Location, ScriptError
from cuecard.language.diagnostics import error
from cuecard.language.nodes import TopLevel
from cuecard.language.parser import parse
from cuecard.language.project.data import Document, Keys, read_json, read_yaml
from cuecard.language.project.knowledge import may_name_folders, named_folders
from cuecard.language.project.settings import FILES, Settings, settings_from
from cuecard.language.project.tables import Table, read_table
from cuecard.language.prompts.prompt import PromptSpec, read_prompt
from cuecard.language.validation import ValidationError, dotted, validate
from cuecard.text import as_typed, strip_bom
from cuecard.understanding.locales import canonical


class _Intent(Struct):
    id: str
    label: Any = None
    match: str | list[str] = []
    utterances: tuple[str, ...] = ()


class _Integration(Struct):
    provider: str
    alias: str
    context: str = "bot"
    description: str = ""


class Entry(Struct, frozen=True):
    """One of the maps that a file lists."""

    document: Document
    keys: Keys

    def place(self, *keys: str | int) -> Location:
        return self.document.place(*self.keys, *keys)


class Source(Struct):
    files: Mapping[str, str]
    forms: list[TopLevel] = []
    data: dict[str, Any] = {}
    """Constants by name."""
    data_files: dict[str, str] = {}
    """For each file that is nothing but a constant, the name of that."""
    prompts: dict[str, PromptSpec] = {}
    prompt_entries: dict[str, Entry] = {}
    intents: dict[str, dict[str, Any]] = {}
    """The `match` and `label` of each entry of the intents file, by id."""
    places: dict[str, Location] = {}
    """Where each constant is defined; also `prompts.ID`, `schemas.NAME` and `intents.ID`."""
    translations: dict[str, dict[str, str]] = {}
    """By canonical locale, then by the text in the script, `as_typed`."""
    translated: dict[str, Location] = {}
    """The first row of each text in the tables of translations."""
    bot: dict[str, Any] = {}
    includes: tuple[str, ...] = ()
    knowledge: dict[str, Location] = {}
    """The folders of articles that the bot names, each with the first place that does."""
    problems: list[Diagnostic] = []
    incomplete: set[str] = set()
    """Those of `prompts`, `schemas`, `intents` and `integrations` of which a name may be lost to a mistake."""
    _lines: dict[str, list[str]] = {}

    @property
    def columns(self) -> dict[str, list[str]]:
        """The header of each table, by the name of its constant."""
        files = {name: self.places[name].file.lower() for name in self.data if name in self.places}
        tables = [name for name, file in files.items() if file.endswith((".csv", ".tsv"))]
        return {name: list(self.data[name][0]) if self.data[name] else [] for name in tables}

    def excerpt(self, place: Location) -> str:
        """The line at a place, unless it is one of the settings, which may be secret."""
        if place.file not in self._lines:
            text = "" if place.file in FILES else self.files.get(place.file, "")
            self._lines[place.file] = re.split(r"\r\n?|\n", strip_bom(text))
        lines = self._lines[place.file]
        return lines[place.line - 1] if place.line <= len(lines) else ""


def read_source(files: Mapping[str, str]) -> Source:
    """Whatever can be read of these files. What cannot is in `problems`."""
    source = Source(files, bot=Settings(id="bot").bot)
    for file in sorted(files, key=lambda file: (file.lower() != "main.bubble", file)):
        try:
            _read(source, file)
        except ScriptError as failure:
            source.problems += failure.problems
    if any(map(may_name_folders, files.values())):
        source.knowledge = named_folders(source.forms, source.data, source.places)
    source.problems = [replace(problem, excerpt=source.excerpt(problem.place)) for problem in source.problems]
    return source


def _read(source: Source, file: str) -> None:
    text, path = source.files[file], PurePosixPath(file.lower())
    name = re.sub(r"\W+|^(?=\d)", "_", str(path.with_suffix("")))
    if path.suffix == ".bubble":
        source.forms += parse(text, file)
    elif path.suffix in (".csv", ".tsv"):
        if path.stem.endswith("translations") or path.parts[0] == "translations":
            _translations(source, read_table(text, file, first_column="(text)"))
        else:
            source.data_files[file] = name
            _constant(source, name, Location(file, 1, 1), lambda: read_table(text, file).records(source.problems))
    elif file in FILES:
        document = read_json(text, file) if text.startswith('{"') else read_yaml(text, file, typed=False)
        settings = settings_from(document, {}, strict=False)
        source.bot, source.includes = settings.bot | {"id": settings.id or "bot"}, settings.dev.include
    elif path.suffix in (".yaml", ".yml", ".json"):
        read = read_json if path.suffix == ".json" else read_yaml
        if path.stem.endswith("schemas"):
            with _filling(source, "schemas"):
                _schemas(source, read(text, file))
        elif path.parts[0] == "prompts" or name in _LISTS:
            with _filling(source, kind := name if name in _LISTS else "prompts"):
                document = read(text, file)
                for keys, fields in _entries(source, document, kind, PurePosixPath(file).stem):
                    with _located(source, document, keys):
                        _LISTS[kind](source, fields, Entry(document, keys))
        else:
            source.data_files[file] = name
            _constant(source, name, Location(file, 1, 1), lambda: _with_keys_as_typed(read(text, file).value))


def _with_keys_as_typed(data: Any) -> Any:
    """A key stays as it is if it would become empty, or the same as another."""
    if isinstance(data, list):
        return list(map(_with_keys_as_typed, data))
    if not isinstance(data, dict):
        return data
    fields = {}
    for key, item in data.items():
        typed = as_typed(key)
        is_free = typed.strip() and typed not in data and typed not in fields
        fields[typed if is_free else key] = _with_keys_as_typed(item)
    return fields


@contextmanager
def _filling(source: Source, group: str) -> Iterator[None]:
    """Note a group whose file has a mistake, so that a name in it is not also reported as unknown."""
    known, was_complete = len(source.problems), group not in source.incomplete
    source.incomplete.add(group)
    yield
    if was_complete and len(source.problems) == known:
        source.incomplete.remove(group)


@contextmanager
def _located(source: Source, document: Document, keys: Keys) -> Iterator[None]:
    """Note what is wrong with one entry, and go on to the next."""
    try:
        yield
    except ValidationError as invalid:
        source.problems.append(Diagnostic(document.place(*keys, *invalid.keys), "data", str(invalid)))


def _claim(source: Source, name: str, place: Location) -> bool:
    if (first := source.places.setdefault(name, place)) is not place:
        source.problems.append(Diagnostic(place, "duplicate", f"`@{name}` is already defined at {first}; rename one"))
    return first is place


def _constant(source: Source, name: str, place: Location, read: Callable[[], Any]) -> None:
    if name in ("prompts", "schemas", "intents"):
        raise error(place, f"`@{name}` is made from `{name}.yaml`; rename this", "duplicate")
    if _claim(source, name, place):
        source.data[name] = None  # so that a broken file is not also reported as an unknown constant
        source.data[name] = read()


def _member(source: Source, group: str, name: str, value: Any, place: Location) -> None:
    """Add to a constant that several files fill."""
    if _claim(source, f"{group}.{name}", place):
        source.places.setdefault(group, place)
        source.data.setdefault(group, {})[name] = value


def _entries(source: Source, document: Document, kind: str, stem: str) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """The maps in a file that lists them, at its top or under `kind`, or keys them by id, or is one prompt."""
    keys: Keys = ()
    value = document.value
    if isinstance(value, dict) and list(value) == [kind]:
        keys, value = (kind,), value[kind]
    elif isinstance(value, dict) and stem.lower() != kind:
        yield (), {"id": stem} | value
        return
    if isinstance(value, dict) and len(value) == 1 and isinstance(next(iter(value.values())), list):
        raise error(document.place(*value), f"a list of {kind} stands at the top of the file, or under `{kind}:`")
    if isinstance(value, dict) and not keys and isinstance(value.get(kind), list):
        stray = next(key for key in value if key != kind)
        raise error(document.place(stray), f"`{dotted(stray)}` stands outside `{kind}`; indent it, or remove it")
    if not isinstance(value, list | dict | None):
        raise error(document.place(*keys), f"expected a list of {kind}")
    for key, entry in value.items() if isinstance(value, dict) else enumerate(value or ()):
        if not isinstance(entry, dict):
            source.problems.append(Diagnostic(document.place(*keys, key), "data", f"each of the {kind} is a map"))
        else:
            named = {"alias" if kind == "integrations" else "id": key} if isinstance(key, str) else {}
            yield (*keys, key), named | entry


def _schemas(source: Source, document: Document) -> None:
    with _located(source, document, ()):
        for name, schema in validate(document.value or {}, dict[str, Any]).items():
            _member(source, "schemas", name, schema, document.place(name))


def _prompt(source: Source, fields: dict[str, Any], entry: Entry) -> None:
    if not isinstance(name := fields.get("id"), str):
        raise ValidationError("a prompt needs an `id`, by which scripts read it as `@prompts.ID`", "id")
    _member(source, "prompts", name, fields, entry.place())
    source.prompt_entries.setdefault(name, entry)
    prompt = read_prompt(fields)
    if not all(isinstance(text, str) for text in prompt.versions()):
        message = "`text` is a string, not a list; start it with `|` and write it on the lines below"
        raise ValidationError(message, "text")
    source.prompts.setdefault(name, prompt)


def _intent(source: Source, fields: dict[str, Any], entry: Entry) -> None:
    intent, place = validate(fields, _Intent), entry.place()
    phrases = [" ".join(re.findall(r"[^\s!-&(-,./:-@\[-`{-~]+", phrase)) for phrase in intent.utterances]
    patterns = [intent.match] if isinstance(intent.match, str) else intent.match
    if not (match := [pattern for pattern in (*patterns, *phrases) if pattern]):
        raise ValidationError("an intent needs `match` patterns or `utterances`")
    if _claim(source, f"intents.{intent.id}", place) and _claim(source, intent.id, place):
        source.intents[intent.id] = {"match": match, "label": intent.label}


def _integration(source: Source, fields: dict[str, Any], entry: Entry) -> None:
    integration = validate(fields, _Integration)
    if integration.provider not in ("secret", "keyvalue_db"):
        message = f"the provider `{integration.provider}` is unsupported; use secret or keyvalue_db"
        raise ValidationError(message, "provider")
    if integration.context not in ("bot", "user"):
        raise ValidationError("`context` is bot or user", "context")
    if integration.provider == "keyvalue_db":
        _constant(source, integration.alias, entry.place(), lambda: asdict(integration))


_LISTS = {"prompts": _prompt, "intents": _intent, "integrations": _integration}


def _translations(source: Source, table: Table) -> None:
    """The first column holds the text as scripts write it, and each other column one locale's version."""
    first = min(table.header.cells, default=0)
    for index, name in list(table.header.cells.items())[1:]:
        if not (locale := canonical(name)):
            raise error(table.place(table.header), f"the column `{name}` is no locale, such as `nl` or `en_US`")
        texts = source.translations.setdefault(locale, {})
        for row in table.rows:
            text, version = as_typed(row.cells.get(first, "")), row.cells.get(index)
            if text and version:
                source.translated.setdefault(text, table.place(row))
            if text and version and texts.setdefault(text, version) != version:
                message = f"this text already has another translation into {locale}; remove one"
                source.problems.append(Diagnostic(table.place(row), "duplicate", message))

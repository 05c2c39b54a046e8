"""The reference of the Python API has every public name, and each signature as it is in the code."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import cuecard
import scriptling
from cuecard import errors

DOCS = Path(__file__).parent.parent / "docs"
PAGE = (DOCS / "python-api.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^#+ `([\w.]+)`\n((?s:.*?))(?=^#|\Z)", PAGE, re.MULTILINE))
PUBLIC_MODULES = [
    *("cuecard", "cuecard.knowledge", "cuecard.mcp", "cuecard.memory", "cuecard.server", "cuecard.testing"),
    *(module.name for module in pkgutil.walk_packages(scriptling.__path__, "scriptling.")),
]

# Members that only other parts of Cuecard call.
INTERNAL = {
    "Agent": {"loop"},
    "Bot": {"appearance", "engine", "first_state", "speaks", "switch_to"},
    "Client": {"reply", "revision"},
    "Passage": {"article"},
    "ScriptedModel": {"answer", "reply"},
    "Store": {"transaction"},
    "ToolRegistry": {"beside", "lend", "view"},
}
# Classes whose instances a program gets from a function, or which only add to another class.
NOT_CONSTRUCTED = {"Bot", "Conversation", "InteractiveAgent", "Memory", "Store", "Stream"}


def code_spans(text):
    return {" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)}


def as_written(name, value):
    """A name as the page writes it: with its parameters and their defaults, if it can be called."""
    if not callable(value):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def members(cls):
    """The public members of a class, without those that it inherits from another class of the page."""
    inherited = set(dir(cuecard.Agent)) if cuecard.Agent in cls.__bases__ else set()
    hidden = INTERNAL.get(cls.__name__, set()) | inherited
    return {name: member for name, member in inspect.getmembers(cls) if name[0] != "_" and name not in hidden}


def expected_spans(heading, value):
    if inspect.isfunction(value):
        return {as_written(value.__name__, value)}
    if inspect.isclass(value):
        named = members(value)
        if value.__name__ not in NOT_CONSTRUCTED:
            named[value.__name__] = value
    elif value is errors:
        return {name for name, cls in inspect.getmembers(errors, inspect.isclass) if issubclass(cls, Exception)}
    else:
        named = {name: getattr(value, name) for name in getattr(value, "__all__", ())}
        named = {name: member for name, member in named.items() if f"{heading}.{name}" not in aliases()}
    has_blocking_form = {f"{name}_async" for name in named} | {"create_async"}
    return {name if name in has_blocking_form else as_written(name, member) for name, member in named.items()}


def aliases():
    rows = re.findall(r"^\| (`scriptling.*) \| `(.*)` \|$", SECTIONS["scriptling"], re.MULTILINE)
    return {alias: original for names, original in rows for alias in code_spans(names)}


@pytest.mark.parametrize("heading", SECTIONS)
def test_a_section_has_each_member_with_its_signature(heading):
    missing = expected_spans(heading, pkgutil.resolve_name(heading)) - code_spans(SECTIONS[heading])
    assert not missing


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_each_exported_name_has_a_section(module_name):
    described = [pkgutil.resolve_name(heading) for heading in SECTIONS]
    module = pkgutil.resolve_name(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        is_error = getattr(errors, name, None) is value
        assert module in described or value in described or is_error, name


def test_an_alias_is_the_object_that_the_page_says():
    assert aliases()
    for alias, original in aliases().items():
        assert pkgutil.resolve_name(alias) is pkgutil.resolve_name(original)


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("cuecard.Agent", "python-api.md"),
        ("cuecard.server.create_app", "python-api.md"),
        ("cuecard.Client", "providers.md"),
        ("cuecard.mcp.Client", "mcp.md"),
        ("cuecard.server.access.Limits", "server.md"),
    ],
)
def test_a_table_explains_each_parameter(name, page):
    text = SECTIONS[name] if page == "python-api.md" else (DOCS / page).read_text("utf-8")
    first_cells = " ".join(re.findall(r"^\| ([^|]*)", text, re.MULTILINE))
    assert not set(inspect.signature(pkgutil.resolve_name(name)).parameters) - code_spans(first_cells)

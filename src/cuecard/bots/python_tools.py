"""The Python module that `app.yaml` names, whose functions scripts can use as tasks."""

import importlib
import inspect
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cuecard.agent.registry import ToolRegistry
from cuecard.agent.tools import Tool
from cuecard.errors import Diagnostic, Location, ScriptError
from cuecard.language.project.python import PythonProject
from cuecard.language.project.settings import Settings, place_of_setting
from cuecard.language.project.tracebacks import reported
from cuecard.redaction import redact, spellings


def python_tools(folder: Path, settings: Settings, *, reuse: bool = False) -> dict[str, Tool]:
    """The tools of the module's registries; if it has none, its own public functions. Raises `ScriptError`.

    With `reuse`, a module that has not changed is not run again, and so keeps its state.
    """
    if not (module := settings.tools):
        return {}
    project = PythonProject.at(folder)
    file = project.folder / f"{module.removesuffix('.py')}.py"
    try:
        with project.loading(), reported(project.folder, place_of_setting(folder, "tools")):
            if file.is_file():
                names = vars(project.import_file(file, reuse=reuse))
            else:
                project.sources[file] = None
                names = vars(importlib.import_module(module.removesuffix(".py")))
            registries = [value for value in names.values() if isinstance(value, ToolRegistry)]
        registries = registries or [_public_functions(names, project.folder)]
    except ScriptError as error:
        raise ScriptError(*(_without_secrets(problem, settings) for problem in error.problems)) from error.__cause__
    return {name: tool for registry in registries for name, tool in registry.own.items()}


def _public_functions(names: dict[str, Any], folder: Path) -> ToolRegistry:
    registry, problems = ToolRegistry(), list[Diagnostic]()
    for name, value in list(names.items()):
        if inspect.isfunction(value) and value.__module__ == names["__name__"] and not name.startswith("_"):
            code = getattr(inspect.unwrap(value), "__code__", value.__code__)
            try:
                with reported(folder, Location(code.co_filename, code.co_firstlineno, 1), f"in the tool `{name}`: "):
                    registry.tool(value)
            except ScriptError as error:
                problems += error.problems
    if problems:
        raise ScriptError(*problems)
    return registry


def _without_secrets(problem: Diagnostic, settings: Settings) -> Diagnostic:
    """An exception may quote a value that the module took from the same environment as `app.yaml`."""
    values = [*settings.env.values(), *settings.tokens.values(), settings.api_key or ""]
    secrets = spellings({str(number): value for number, value in enumerate(values)}).values()
    return replace(problem, message=redact(problem.message, secrets), excerpt=redact(problem.excerpt, secrets))

"""The Python module that `app.yaml` names, whose functions scripts can use as tasks."""

import importlib
import inspect
import sys
import zlib
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from cuecard.agent.registry import ToolRegistry
from cuecard.agent.tools import Tool
from cuecard.errors import UsageError


def python_tools(folder: Path, module: str | None) -> dict[str, Tool]:
    """The tools of the module's registries; if it has none, its own public functions."""
    if not module:
        return {}
    file = folder / f"{module.removesuffix('.py')}.py"
    try:
        names = vars(_import_file(file) if file.is_file() else importlib.import_module(module))
    except Exception as error:
        raise UsageError(f"app.yaml names the tools `{module}`, which cannot be imported: {error!r}") from error
    registries = [value for value in names.values() if isinstance(value, ToolRegistry)]
    if not registries:
        registries = [ToolRegistry()]
        for name, value in names.items():
            if inspect.isfunction(value) and value.__module__ == names["__name__"] and not name.startswith("_"):
                registries[0].tool(value)
    return {name: tool for registry in registries for name, tool in registry.own.items()}


def _import_file(file: Path) -> ModuleType:
    """Under a name of its own, since each bot may have a `tools.py`."""
    spec = spec_from_file_location(f"cuecard_tools_{zlib.crc32(bytes(file.resolve())):x}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

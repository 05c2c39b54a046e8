"""An author's Python modules: importing them, knowing when they have changed, and importing them again."""

from __future__ import annotations

import importlib
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import walk_stack
from types import ModuleType
from typing import Any

from cuecard.language.project.tracebacks import is_authored

_projects: dict[Path, PythonProject] = {}
_owners: dict[str, PythonProject] = {}
"""By source file."""
_loading: ContextVar[PythonProject | None] = ContextVar("loading", default=None)


class PythonProject:
    """The modules that a bot's tools or a served agent bring in, apart from installed ones."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.modules: set[str] = set()
        self.sources: dict[Path, int | None] = {}
        """The checksum of each file as it was imported, or `None` where a module was looked for in vain."""
        self.data: dict[Path, int | None] = {}
        """The same for the other files that were read during an import. See `notice_data_files`."""
        self._failed = False

    @staticmethod
    def at(folder: str | Path) -> PythonProject:
        folder = Path(os.path.abspath(folder))  # noqa: PTH100 - a link may later lead elsewhere, so it is not resolved
        return _projects.setdefault(folder, PythonProject(folder))

    @property
    def files(self) -> dict[Path, int | None]:
        return self.data | self.sources

    def has_changed(self) -> bool:
        return any(_checksum(file) != known for file, known in self.files.items())

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Let the block import. After a change all modules are imported anew, since they hold parts of one another."""
        _install_finders()
        if self._failed or self.has_changed():
            self._forget()
        self._make_room()
        importlib.invalidate_caches()
        token, self._failed = _loading.set(self), True
        try:
            yield
            self._failed = False
        finally:
            _loading.reset(token)

    def import_file(self, file: Path, *, reuse: bool) -> ModuleType:
        """Under a name of its own, since each bot may have a `tools.py`."""
        name = f"cuecard_tools_{zlib.crc32(bytes(file)):x}"
        if reuse and name in sys.modules:
            return sys.modules[name]
        loader = _Loader(name, str(file), self)
        spec = spec_from_file_location(name, file, loader=loader)
        assert spec
        self.modules.add(name)
        module = sys.modules[name] = module_from_spec(spec)
        loader.exec_module(module)
        return module

    def _forget(self) -> None:
        for name in list(self.modules):
            sys.modules.pop(name, None)
        self.modules, self.sources, self.data = set(), {}, {}

    def _make_room(self) -> None:
        """Take back the names under which other bots have imported a module that this folder has too."""
        for other in [project for project in _projects.values() if project is not self]:
            for name in list(other.modules):
                top = self.folder / name.partition(".")[0]
                origin = Path(getattr(sys.modules.get(name), "__file__", None) or "")
                if (top.is_dir() or top.with_suffix(".py").is_file()) and not origin.is_relative_to(self.folder):
                    other.modules.remove(name)
                    sys.modules.pop(name, None)

    def adopt(self, spec: ModuleSpec) -> ModuleSpec:
        """Take charge of a module that was found, if it is the author's."""
        if type(spec.loader) is SourceFileLoader and spec.origin and is_authored(spec.origin):
            spec.loader = _Loader(spec.name, spec.origin, self)
            self.modules.add(spec.name)
        elif not spec.origin and all(map(is_authored, spec.submodule_search_locations or ())):
            self.modules.add(spec.name)  # a folder without `__init__.py`
        return spec


def _checksum(file: Path) -> int | None:
    try:
        return zlib.crc32(file.read_bytes()) if file.is_file() else None
    except OSError:
        return None


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, project: PythonProject) -> None:
        super().__init__(name, path)
        self._project = project

    def path_stats(self, path: str) -> dict[str, Any]:
        """Python reuses bytecode while a source has the same size and second, so a checksum stands in for the time."""
        _owners[path] = self._project
        checksum = self._project.sources[Path(path)] = _checksum(Path(path))
        return {"mtime": checksum or 0, "size": Path(path).stat().st_size}


def _importer() -> PythonProject | None:
    """The project that is being loaded, or else the one whose function is running an `import`."""
    files = (frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe()))
    return _loading.get() or next((_owners[file] for file in files if file in _owners), None)


class _OnPath:
    """Finds what Python would find next, so that the importing project can adopt it."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (project := _importer()) and (spec := PathFinder.find_spec(name, path, target)):
            return project.adopt(spec)
        return None


class _InFolder:
    """Comes last, so a file in a bot's folder never hides an installed module."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (project := _importer()):
            return None
        if path is None and (spec := PathFinder.find_spec(name, [str(project.folder)], target)):
            if not spec.origin:  # Python would look for a folder without `__init__.py` on `sys.path` again
                spec.submodule_search_locations = [str(project.folder / name)]
            return project.adopt(spec)
        for folder in filter(is_authored, path or [str(project.folder)]):
            stem = Path(folder, name.rpartition(".")[2])
            for file in (stem.with_suffix(".py"), stem / "__init__.py"):
                project.sources.setdefault(file, _checksum(file))
        return None


@cache
def _install_finders() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _OnPath())
    sys.meta_path.append(_InFolder())


@cache
def notice_data_files() -> None:
    """From now on, note the files in its folder that a project reads while it is imported, such as a prompt.

    One that this process then writes is the program's own state, and no reason to import it again.
    An audit hook cannot be removed, so this is only for development.
    """
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    note: Callable[[Path], None]
    if event == "open":
        name, _, flags = arguments
        note = _note_write if flags & (os.O_WRONLY | os.O_RDWR) else _note_read
    elif event == "os.rename":
        name, note = arguments[1], _note_write
    elif event == "os.remove":
        name, note = arguments[0], _note_write
    else:
        return
    with suppress(TypeError, ValueError, OSError):  # a descriptor, or a name that the call itself will refuse
        note(Path(os.path.abspath(os.fsdecode(name))))  # noqa: PTH100


def _note_read(file: Path) -> None:
    project = _loading.get()
    if not project or file in project.data or file.suffix in (".py", ".pyc"):
        return
    if file.is_relative_to(project.folder) and is_authored(str(file)):
        project.data[file] = None  # the checksum opens the file, which comes back here
        project.data[file] = _checksum(file)


def _note_write(file: Path) -> None:
    for project in list(_projects.values()):
        project.data.pop(file, None)

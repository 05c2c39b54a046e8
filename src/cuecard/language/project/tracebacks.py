"""An exception from an author's Python, as a problem with a file and a line."""

import linecache
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import FrameSummary, TracebackException, extract_tb

from cuecard.errors import CuecardError, Diagnostic, Location, ScriptError

_PACKAGES = Path(__file__).parents[3]
_NOT_AUTHORED = (_PACKAGES / "cuecard", _PACKAGES / "scriptling", Path(linecache.__file__).parent)


def is_authored(file: str) -> bool:
    """Whether a file is no part of Python, of Cuecard or of an installed package."""
    path = Path(file)
    if file.startswith("<") or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(map(path.is_relative_to, _NOT_AUTHORED))


@contextmanager
def reported(folder: Path, otherwise: Location, context: str = "") -> Iterator[None]:
    """Raise whatever the block raises as a `ScriptError`, `sys.exit()` included. Only Ctrl-C passes."""
    try:
        yield
    except BaseException as error:
        if _is_ctrl_c(error):
            raise
        raise ScriptError(diagnose(error, folder, otherwise, context)) from error


def _is_ctrl_c(error: BaseException) -> bool:
    if not isinstance(error, KeyboardInterrupt) or threading.current_thread() is not threading.main_thread():
        return False
    return "raise KeyboardInterrupt" not in (extract_tb(error.__traceback__)[-1].line or "")


def diagnose(error: BaseException, folder: Path, otherwise: Location, context: str = "") -> Diagnostic:
    """The error at the last line of the author's that led to it. A file in `folder` is named from there."""
    place, message = otherwise, summary(error)
    frames = authored_frames(error)
    if isinstance(error, SyntaxError) and error.filename and is_authored(error.filename):
        place = Location(error.filename, error.lineno or 1, max(error.offset or 1, 1))
    elif frames:
        place = Location(frames[-1].filename, frames[-1].lineno or 1, (frames[-1].colno or 0) + 1)
    file, excerpt = folder / place.file, ""
    if file.suffix == ".py":
        linecache.checkcache(str(file))
        excerpt = linecache.getline(str(file), place.line).rstrip()
    place = Location(file_name(file, folder), place.line, place.column)
    return Diagnostic(place, "python", context + message, excerpt=excerpt)


def authored_frames(error: BaseException) -> list[FrameSummary]:
    return [frame for frame in extract_tb(error.__traceback__) if is_authored(frame.filename)]


def file_name(file: str | Path, folder: Path) -> str:
    return Path(file).relative_to(folder).as_posix() if Path(file).is_relative_to(folder) else str(file)


def summary(error: BaseException) -> str:
    """The last line of its traceback. Our own errors need no type."""
    if isinstance(error, CuecardError):
        return str(error)
    if isinstance(error, SystemExit):
        return f"SystemExit: the code calls `sys.exit({'' if error.code is None else repr(error.code)})`"
    text = error.msg if isinstance(error, SyntaxError) else str(TracebackException.from_exception(error))
    return f"{type(error).__name__}: {text}" if text else type(error).__name__

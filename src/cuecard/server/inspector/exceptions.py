"""An exception from an author's code, as the inspector shows it."""

from pathlib import Path
from traceback import TracebackException

from cuecard.language.project.tracebacks import authored_frames, file_name, is_authored

WITHHELD = "(its message is left out, since it may quote a private answer)"


def described(error: BaseException, folder: Path, *, messages: bool) -> dict[str, str]:
    """Its type and message, and if the author's code is on its stack, the place and the traceback from there on."""
    if not authored_frames(error) and error.__cause__ and authored_frames(error.__cause__):
        error = error.__cause__  # as with `sys.exit()`, which reaches us inside another
    report = TracebackException.from_exception(error)
    message = str(report) if messages else WITHHELD
    details = {"error": f"{type(error).__name__}: {message}".removesuffix(": ")}
    if not (frames := authored_frames(error)):
        return details
    while not is_authored(report.stack[0].filename):
        del report.stack[0]
    lines = report.format() if messages else report.stack.format()
    traceback = "".join(lines).replace(f'File "{folder}/', 'File "').rstrip()
    return details | {"place": f"{file_name(frames[-1].filename, folder)}:{frames[-1].lineno}", "traceback": traceback}

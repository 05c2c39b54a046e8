"""The one console that a program and `interact()` share."""

from cuecard.terminal.console import shared as _console
from cuecard.terminal.text import DIM, ERROR, PRIMARY, SECONDARY, TEXT, USER, styled

main_panel = _console.main_panel
on_escape = _console.on_escape
on_submit = _console.on_submit
register_command = _console.register_command
run = _console.run
set_labels = _console.set_labels
set_status = _console.set_status
spinner_start = _console.spinner_start
spinner_stop = _console.spinner_stop

__all__ = [
    "DIM",
    "ERROR",
    "PRIMARY",
    "SECONDARY",
    "TEXT",
    "USER",
    "main_panel",
    "on_escape",
    "on_submit",
    "register_command",
    "run",
    "set_labels",
    "set_status",
    "spinner_start",
    "spinner_stop",
    "styled",
]

"""The `scriptling` command, for files that start with `#!/usr/bin/env scriptling`."""

import os
import sys

import click


@click.command(context_settings={"allow_interspersed_args": False, "help_option_names": ["-h", "--help"]})
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def main(file: str, args: tuple[str, ...]) -> None:
    """Run the Python program FILE with the Python that Cuecard is installed in."""
    os.execv(sys.executable, [sys.executable, "--", file, *args])

"""`cuecard new`."""

import shlex
from importlib.resources import files
from pathlib import Path

import click

from cuecard.errors import UsageError, inert


@click.command("new")
@click.argument("name", type=Path)
def command(name: Path) -> None:
    """Write a small bot with a test to the folder NAME, which is new or empty."""
    try:
        name.mkdir(parents=True, exist_ok=True)
        if any(not entry.name.startswith(".") for entry in name.iterdir()):
            raise UsageError(f"{name} is not empty; choose another name")
        for template in files(__package__).joinpath("template").iterdir():
            with (name / template.name).open("xb") as file:
                file.write(template.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot write a bot to {name}: {error.strerror}") from None
    folder = shlex.quote(f"./{name}" if str(name).startswith("-") else str(name))
    steps = "".join(f"\n  cuecard {step} {folder}" for step in ("check", "test", "chat"))
    click.echo(inert(f"Wrote a bot; its script is {name / 'main.bubble'}. Next, run:{steps}"))

"""The `profile_picture` of `app.yaml`: an address, or an image in the bot's folder."""

import os
from pathlib import Path

from cuecard.errors import Diagnostic
from cuecard.language.project.settings import Settings, place_of_setting

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".svg")


def find_picture(folder: Path, settings: Settings) -> str | Path | None:
    """A file will be served to anyone, so it must be an image, and inside the folder."""
    name = settings.profile_picture or ""
    if name.lower().startswith(("http://", "https://", "data:", "/")):
        return name
    if not (name.lower().endswith(SUFFIXES) and name.isprintable()):
        return None
    file = Path(os.path.realpath(folder / name))
    try:
        return file if file.is_relative_to(folder.resolve()) and file.is_file() else None
    except OSError:  # such as a name that is too long
        return None


def check_picture(folder: Path, settings: Settings) -> list[Diagnostic]:
    if not settings.profile_picture or find_picture(folder, settings):
        return []
    message = f"the chat shows no picture; give a web address, or a file in the bot's folder ({', '.join(SUFFIXES)})"
    return [Diagnostic(place_of_setting(folder, "profile_picture"), "no-picture", message, "warning")]

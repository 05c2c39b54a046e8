"""Gets models from Hugging Face into the user's cache folder, where each is either whole or absent."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from httpx2 import HTTPError
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from platformdirs import user_cache_path

from cuecard.errors import CuecardError, UsageError
from cuecard.models.embedded.convert import SIZE_RATIO, SOURCES, convert

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_FILE = "SmolLM3-3B.gguf"


def model_file(name: str, notify: Callable[[str], None]) -> Path:
    """The file at the path `name`, else the one that it names as `OWNER/REPO/FILE.gguf`; for "", the default model."""
    if not name:
        return _cached(DEFAULT_REPOSITORY, DEFAULT_FILE, SOURCES, notify)
    if (path := Path(name).expanduser()).is_file():
        return path
    parts = name.split("/")
    if len(parts) < 3 or path.anchor or {".", "..", "~"} & {*parts, *path.parts} or path.suffix != ".gguf":
        raise UsageError(f"there is no model file {name}: give the path of a GGUF file, or OWNER/REPO/FILE.gguf")
    file = "/".join(parts[2:])
    return _cached("/".join(parts[:2]), file, [file], notify)


def _cached(repository: str, file: str, sources: Sequence[str], notify: Callable[[str], None]) -> Path:
    target = user_cache_path("cuecard") / "models" / repository / file
    scratch = target.with_suffix(".unfinished")
    if target.exists() and not scratch.exists():
        return target
    try:
        with _sole_use(scratch, notify):
            if not target.exists():
                _build(repository, file, sources, scratch, notify)
                with (scratch / file).open("r+b") as built:
                    os.fsync(built.fileno())
                (scratch / file).replace(target)
    except (OSError, ValueError, HTTPError) as error:
        cause = " ".join(str(error).split())
        raise CuecardError(
            f"cannot get the model {repository} from Hugging Face ({cause}); "
            "check the name and the network, or choose another model with --model and --base-url"
        ) from error
    return target


@contextmanager
def _sole_use(scratch: Path, notify: Callable[[str], None]) -> Iterator[None]:
    """Keep other processes out of a folder, and remove it afterwards."""
    lock = FileLock(scratch.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        notify("Waiting for another process that is fetching this model.")
        lock.acquire()
    try:
        shutil.rmtree(scratch, ignore_errors=True)  # a killed process leaves it, and the hub's client cannot resume
        scratch.mkdir()
        yield
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()


def _build(repository: str, file: str, sources: Sequence[str], scratch: Path, notify: Callable[[str], None]) -> None:
    download = sum(get_hf_file_metadata(hf_hub_url(repository, source)).size or 0 for source in sources)
    converted = 0 if file in sources else download * SIZE_RATIO
    if (free := shutil.disk_usage(scratch).free) < download + converted:
        raise CuecardError(
            f"the model {repository} needs {_size(download + converted)} in {scratch.parent}, "
            f"which has {_size(free)} free; make room, or choose another model with --model and --base-url"
        )
    notify(
        f"Downloading {repository} from Hugging Face, once: {_size(download)}. "
        f"It will take {_size(converted or download)} in {scratch.parent}."
    )
    for source in sources:
        hf_hub_download(repository, source, local_dir=scratch)
    if converted:
        notify("Converting the model for llama.cpp.")
        convert(scratch, scratch / file)


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"

"""Gets models from Hugging Face into the user's cache folder, where each is either whole or absent."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from httpx2 import HTTPError
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from platformdirs import user_cache_path

from cuecard.errors import CuecardError, UsageError
from cuecard.models.embedded import convert, convert_bert

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_FILE = "SmolLM3-3B.gguf"

OTHER_MODEL = "choose another model with --model and --base-url"
OTHER_EMBEDDING = "choose another `embedding`"


class _Conversion(NamedTuple):
    sources: Sequence[str]
    size_ratio: float
    run: Callable[[Path, Path], None]


def embedding_file(name: str, notify: Callable[[str], None]) -> Path:
    """The GGUF file that `name` stands for, or else the one that is made of the BERT model in that repository."""
    if name.endswith(".gguf"):
        return model_file(name, notify, OTHER_EMBEDDING)
    conversion = _Conversion(convert_bert.SOURCES, convert_bert.SIZE_RATIO, convert_bert.convert)
    return _cached(name, f"{name.rpartition('/')[2]}.gguf", conversion, notify, OTHER_EMBEDDING)


def model_file(name: str, notify: Callable[[str], None], advice: str = OTHER_MODEL) -> Path:
    """The file at the path `name`, else the one that it names as `OWNER/REPO/FILE.gguf`; for "", the default model."""
    if not name:
        conversion = _Conversion(convert.SOURCES, convert.SIZE_RATIO, convert.convert)
        return _cached(DEFAULT_REPOSITORY, DEFAULT_FILE, conversion, notify, advice)
    if (path := Path(name).expanduser()).is_file():
        return path
    parts = name.split("/")
    if len(parts) < 3 or path.anchor or {".", "..", "~"} & {*parts, *path.parts} or path.suffix != ".gguf":
        raise UsageError(f"there is no model file {name}: give the path of a GGUF file, or OWNER/REPO/FILE.gguf")
    return _cached("/".join(parts[:2]), "/".join(parts[2:]), None, notify, advice)


def _cached(
    repository: str, file: str, conversion: _Conversion | None, notify: Callable[[str], None], advice: str
) -> Path:
    target = user_cache_path("cuecard") / "models" / repository / file
    scratch = target.with_suffix(".unfinished")
    if target.exists() and not scratch.exists():
        return target
    try:
        with _sole_use(scratch, notify):
            if not target.exists():
                _build(repository, file, conversion, scratch, notify, advice)
                with (scratch / file).open("r+b") as built:
                    os.fsync(built.fileno())
                (scratch / file).replace(target)
    except (OSError, ValueError, HTTPError) as error:
        cause = " ".join(str(error).split())
        raise CuecardError(
            f"cannot get the model {repository} from Hugging Face ({cause}); "
            f"check the name and the network, or {advice}"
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


def _build(
    repository: str,
    file: str,
    conversion: _Conversion | None,
    scratch: Path,
    notify: Callable[[str], None],
    advice: str,
) -> None:
    sources = conversion.sources if conversion else [file]
    download = sum(get_hf_file_metadata(hf_hub_url(repository, source)).size or 0 for source in sources)
    converted = download * conversion.size_ratio if conversion else 0
    if (free := shutil.disk_usage(scratch).free) < download + converted:
        raise CuecardError(
            f"the model {repository} needs {_size(download + converted)} in {scratch.parent}, "
            f"which has {_size(free)} free; make room, or {advice}"
        )
    notify(
        f"Downloading {repository} from Hugging Face, once: {_size(download)}. "
        f"It will take {_size(converted or download)} in {scratch.parent}."
    )
    for source in sources:
        hf_hub_download(repository, source, local_dir=scratch)
    if conversion:
        notify("Converting the model for llama.cpp.")
        conversion.run(scratch, scratch / file)


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"

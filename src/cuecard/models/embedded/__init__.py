"""A model that runs on this machine, for trying Cuecard without a provider."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from cuecard.errors import ProviderError, missing_extra
from cuecard.models.client import Client

EXTRA = ("filelock", "gguf", "huggingface_hub", "numpy", "xllamacpp")


def _print_to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


def require_extra(subject: str, alternative: str) -> None:
    if not all(map(find_spec, EXTRA)):
        raise missing_extra("local", subject, alternative)


@contextmanager
def serve(name: str = "", notify: Callable[[str], None] = _print_to_stderr) -> Iterator[tuple[Client, str]]:
    """Run a model on loopback, fetching it first if need be, and give its client and its name.

    `name` is `FILE.gguf` or `OWNER/REPO/FILE.gguf`, run with its own tool calling, or "" for a small model with guided
    calls. `notify` receives lines for the user; progress bars go to stderr.
    """
    require_extra("the embedded model", "; or choose another with --base-url and --model")
    from cuecard.models.embedded.fetch import model_file

    file = model_file(name, notify)
    if not name:
        notify(
            f"{file.stem} is a small model for trying things out; choose a stronger one with --model and --base-url."
        )
    key = secrets.token_urlsafe()
    with _server(file, key) as (address, _):
        yield Client(f"{address}/v1", api_key=key, tool_calls="native" if name else "guided", slow=True), file.stem


@contextmanager
def serve_embeddings(
    name: str, notify: Callable[[str], None] = _print_to_stderr
) -> Iterator[tuple[Client, Callable[[], bool]]]:
    """Run an embedding model on loopback, fetching it first if need be: a GGUF file, or a BERT model's repository.

    Gives its client, and a function that tells whether it still runs.
    """
    from cuecard.models.embedded.fetch import embedding_file

    key = secrets.token_urlsafe()
    with _server(embedding_file(name, notify), key, embedding=True) as (address, process):
        yield Client(f"{address}/v1", api_key=key, max_retries=0, slow=True), lambda: process.poll() is None


@contextmanager
def _server(file: Path, key: str, *, embedding: bool = False) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("server.py"))],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={"OMP_WAIT_POLICY": "passive", **os.environ},  # spinning threads crawl when the cores are shared
            start_new_session=True,  # Ctrl-C stops a turn, not the model
        ) as process,
    ):
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(f"{json.dumps([str(file), key, embedding])}\n".encode())
            if not (address := process.stdout.readline().decode().strip()):
                status = process.wait()
                log.seek(0)
                cause = log.readline().strip() or f"it ended with status {status}"
                raise ProviderError(
                    f"llama.cpp cannot run {file} ({cause}); if the file is damaged, delete it and fetch it again"
                )
            yield address, process
        finally:
            process.kill()

"""How far the indexing of a large folder has come, on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from cuecard.search.cache import Progress

QUIET_SECONDS = 1.0
LOG_SECONDS = 5.0
"""Between two updates where stderr is a file, which cannot overwrite them."""


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Gives a function of what is done and the total. Work that takes only a moment shows nothing."""
    interval = 0.1 if sys.stderr and sys.stderr.isatty() else LOG_SECONDS
    with tqdm(desc=label, unit="", delay=QUIET_SECONDS, mininterval=interval, disable=not sys.stderr) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report

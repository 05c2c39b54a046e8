"""Measure Cuecard beside its peers, and print the tables of docs/performance.md. Run it with `make bench`."""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from benchmarks import report
from benchmarks.plan import ENVIRONMENTS, SCENARIOS

ROOT = Path(__file__).parent.parent
JOB_SECONDS = 300
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


class JobError(Exception):
    pass


@contextmanager
def _process(*command, **options):
    """It ends with the block, and so does whatever it has started."""
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def model():
    """The base URL of a running `benchmarks.model`."""
    with _process(sys.executable, "-m", "benchmarks.model") as process:
        yield process.stdout.readline().strip()


def measure(python, url, target, command):
    """One job's figures. It gets a home of its own, and none of this environment's keys or proxies."""
    with tempfile.TemporaryDirectory() as folder:
        job, started = [python, "-m", "benchmarks.job", url, folder, target, *command.split()], time.monotonic()
        with _process(*job, stderr=subprocess.PIPE, env={"HOME": folder, **NO_TELEMETRY}) as process:
            try:
                output, errors = process.communicate(timeout=JOB_SECONDS)
            except subprocess.TimeoutExpired:
                raise JobError(f"no result in {JOB_SECONDS} s") from None
    if process.returncode:
        raise JobError(errors[-1000:])
    figures = json.loads(output.splitlines()[-1])
    return {"wall": (figures["answered_at"] - started) * 1e3} if "answered_at" in figures else figures


def _jobs(options):
    """Each pass runs all the targets and sizes of a scenario, so that a slow minute falls on them alike."""
    for chosen in options.scenarios:
        sizes = {name: one for name, one in SCENARIOS.items() if chosen in (name, name.partition("/")[0])}
        for _ in range(options.passes or max(one.passes for one in sizes.values())):
            for name, scenario in sizes.items():
                yield from ((name, target) for target in scenario.targets if target in (options.only or [target]))


def _options():
    names = list(dict.fromkeys(name.partition("/")[0] for name in SCENARIOS))
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=names, help=f"all, or some of: {' '.join(names)}")
    parser.add_argument("--only", type=lambda text: text.split(","), help="runtimes, such as cuecard,bot,agno")
    parser.add_argument("--passes", type=int, help="how many processes to take each median over")
    parser.add_argument("--environments", type=Path, default=ROOT / ".venv/bench", help="where they are installed")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - {*names, *SCENARIOS}:
        parser.error(f"there is no scenario `{min(unknown)}`; choose from: {' '.join(names)}")
    return options


def main():
    options, samples, failed, started = _options(), defaultdict(list), set(), time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the processes it has started end too
    with model() as url:
        for name, target in _jobs(options):
            if failed & {(name, target), ("trial", target)}:
                continue
            driver = target.partition(":")[0]
            python = options.environments.absolute() / ENVIRONMENTS.get(driver, driver) / "bin/python"
            try:
                figures = measure(python, url, target, SCENARIOS[name].command)
            except JobError as error:
                failed.add((name, target))
                print(f"{name} {target} failed: {error}", file=sys.stderr)
                continue
            shown = " ".join(f"{figure}={value:.4g}" for figure, value in figures.items())
            print(f"{time.monotonic() - started:4.0f} s  {name} {target} {shown}", file=sys.stderr)
            for figure, value in figures.items():
                samples[f"{name} {target} {figure}"].append(value)
    print(report.tables({name: median(values) for name, values in samples.items()}))
    print(f"\nCPython {platform.python_version()}, {os.cpu_count()} cores, load average {os.getloadavg()[2]:.1f}")
    sys.exit(f"{len(failed)} jobs failed, and are missing from the tables" if failed else 0)


if __name__ == "__main__":
    main()

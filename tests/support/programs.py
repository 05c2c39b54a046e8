"""The system programs that some tests need. Run as a module, it installs those that are missing if it can."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PACKAGES = {"chromium-headless-shell": "chromium-headless-shell", "initdb": "postgresql", "pgbouncer": "pgbouncer"}
"""Debian's package for each program."""


def find(program):
    postgresql = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)  # Debian keeps it off PATH
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *postgresql, "/usr/sbin"]))


def require(program):
    """The program's path. Without it the test is skipped, or in CI fails."""
    if path := find(program):
        return path
    advice = f"this needs {program}: install it, on Debian with `sudo apt-get install {PACKAGES[program]}`"
    return (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(advice)


def install():
    if not (missing := [package for program, package in PACKAGES.items() if not find(program)]):
        return
    if shutil.which("apt-get") and os.geteuid() == 0:
        apt, quiet = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"], {"DEBIAN_FRONTEND": "noninteractive"}
        for command in (["update"], ["install", "--no-install-recommends", *missing]):
            subprocess.run([*apt, *command], env=os.environ | quiet, stdout=subprocess.DEVNULL, check=True)
    else:
        print(f"Some tests will be skipped. To run them on Debian: sudo apt-get install {' '.join(missing)}")


if __name__ == "__main__":
    install()

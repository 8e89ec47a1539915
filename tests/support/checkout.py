"""A Git repository that holds this checkout as it is now, and venvs to install it into."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support import ROOT

_HIDDEN_BUT_NEEDED = {".github", ".gitattributes", ".gitignore"}
_NOT_INHERITED = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "GIT_", "NOX_")


def environment(**variables):
    """Nothing in it leads back to this checkout, or to the user's Git settings."""
    kept = {name: each for name, each in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    return kept | {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"} | variables


def attempt(*command, cwd, **variables):
    """Returns the exit code and all that was printed. No outcome may show a traceback."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=900,
        check=False,
    )
    assert "Traceback" not in done.stdout, done.stdout
    return done.returncode, done.stdout


def succeed(*command, cwd, **variables):
    code, printed = attempt(*command, cwd=cwd, **variables)
    assert code == 0, printed
    return printed


def uv(*arguments, cwd):
    return succeed(find_uv_bin(), *arguments, cwd=cwd)


def new_venv(path):
    """Returns its folder of programs."""
    uv("venv", "--python", sys.executable, path, cwd=path.parent)
    return path / ("Scripts" if os.name == "nt" else "bin")


class Repository:
    def __init__(self, path):
        if not shutil.which("git"):
            pytest.skip("Git is not installed")
        self.path = path
        shutil.copytree(ROOT, path, ignore=_left_out)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        settings = ["user.name=Mona", "user.email=mona@example.invalid", "core.longpaths=true"]
        options = (word for setting in settings for word in ("-c", setting))
        return succeed("git", *options, *arguments, cwd=self.path).strip()

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message=A change")
        return self.git("rev-parse", "HEAD")

    def check_out(self, commit):
        """Leaves nothing of an earlier job but the bytecode of our own code."""
        self.git("checkout", "--force", "--detach", commit)
        kept = [f"--exclude=/{package}/**/__pycache__/" for package in ("harness", "provision")]
        self.git("clean", "--force", "-dx", *kept)


def _left_out(folder, names):
    if Path(folder) != ROOT:
        return {"__pycache__", ".DS_Store"}
    hidden = {name for name in names if name.startswith(".")} - _HIDDEN_BUT_NEEDED
    return {*hidden, "__pycache__", "dist", "runs", "venv"}

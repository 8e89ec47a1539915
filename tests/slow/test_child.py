import contextlib
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import psutil
import pytest

from provision import host
from provision.child import child, is_alive

pytestmark = pytest.mark.wine

# Each generation ignores polite signals and a closed stdin, and the last reports all the pids.
STUBBORN = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.signal(signal.SIGINT, signal.SIG_IGN)
pids = [*sys.argv[1:], str(os.getpid())]
if len(pids) < 2:
    subprocess.Popen([sys.executable, __file__, *pids], start_new_session="DETACH" in os.environ)
    if "ORPHAN" in os.environ:
        sys.stdin.read()
        os._exit(0)
else:
    print(*pids, "ready", flush=True)
time.sleep(240)
"""
SEMAPHORE = """
import multiprocessing, time
lock = multiprocessing.get_context("spawn").Lock()
with multiprocessing.get_context("spawn").Pool(1) as pool:
    pool.apply(int)
    print(lock._semlock.name, "ready", flush=True)
    time.sleep(240)
"""
PARENT = """
import os, sys, time
from pathlib import Path
from provision.child import child
folder = Path(sys.argv[1])
with child([sys.executable, "stubborn.py"], cwd=folder, env=os.environ, log=folder / "log"):
    print(os.getpid(), flush=True)
    time.sleep(240)
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "with space é"
    folder.mkdir()
    (folder / "stubborn.py").write_text(STUBBORN, encoding="utf-8")
    return folder


def python(folder, *arguments, **env):
    command = [sys.executable, *arguments]
    return child(command, cwd=folder, env=os.environ | env, log=folder / "log")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stubborn_tree(folder):
    log = folder / "log"
    wait_until(lambda: b"ready" in log.read_bytes())
    return [psutil.Process(int(pid)) for pid in log.read_bytes().split()[:-1]]


def test_output_is_appended_and_the_exit_code_kept(folder):
    (folder / "log").write_bytes(b"before ")
    script = r"import os; os.write(1, b'out '); os.write(2, b'\xff'); os._exit(134)"
    with python(folder, "-c", script) as process:
        assert process.wait(120) == 134
    assert (folder / "log").read_bytes() == b"before out \xff"


def test_a_stubborn_grandchild_dies_with_the_block(folder):
    with python(folder, "stubborn.py"):
        tree = stubborn_tree(folder)
        assert all(map(is_alive, tree))
    assert not any(map(is_alive, tree))
    (folder / "log").unlink()  # Windows refuses while any of them holds it.


def test_one_in_a_session_of_its_own_dies_when_the_block_raises(folder):
    with contextlib.suppress(KeyboardInterrupt), python(folder, "stubborn.py", DETACH="1"):
        tree = stubborn_tree(folder)
        raise KeyboardInterrupt
    assert not any(map(is_alive, tree))


def test_an_orphan_dies_with_the_block(folder):
    with python(folder, "stubborn.py", ORPHAN="1") as process:
        _, orphan = stubborn_tree(folder)
        process.stdin.close()
        process.wait(120)
        assert is_alive(orphan)
    (folder / "log").unlink()
    wait_until(lambda: not is_alive(orphan))


def test_a_detached_orphan_dies_with_the_block(folder):
    with python(folder, "stubborn.py", ORPHAN="1", DETACH="1") as process:
        _, orphan = stubborn_tree(folder)
        process.stdin.close()
        process.stdin = None
        process.wait(120)
        assert is_alive(orphan)
    assert not is_alive(orphan)


@pytest.mark.skipif(host.OS != "linux", reason="only Linux shows named semaphores as files")
def test_a_named_semaphore_ends_with_the_block(folder):
    with python(folder, "-c", SEMAPHORE):
        wait_until(lambda: b"ready" in (folder / "log").read_bytes())
        name = (folder / "log").read_text(encoding="utf-8").split()[0]
        semaphore = Path("/dev/shm", f"sem.{name.removeprefix('/')}")
        assert semaphore.exists()
    assert not semaphore.exists()


def test_one_block_leaves_another_alone(folder, tmp_path):
    with python(folder, "stubborn.py"):
        tree = stubborn_tree(folder)
        with python(tmp_path, "-c", "input()"):
            pass
        assert all(map(is_alive, tree))


def test_a_missing_program_leaves_nothing_behind(folder):
    before = psutil.Process().children()
    with (
        pytest.raises(FileNotFoundError),
        child([str(folder / "absent")], cwd=folder, env=os.environ, log=folder / "log"),
    ):
        pass
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize("victim", ["interpreter", "launcher"])
def test_the_tree_dies_when_its_parent_is_killed(folder, victim):
    """On Windows a venv's python.exe is a launcher; elsewhere both victims are one process."""
    venv.create(folder / "venv", symlinks=host.OS != "windows")
    launcher = folder / "venv" / ("Scripts/python.exe" if host.OS == "windows" else "bin/python")
    importable = os.pathsep.join(str(Path(m.__file__).parents[1]) for m in (host, psutil))
    with subprocess.Popen(
        [launcher, "-c", PARENT, folder],
        env=os.environ | {"PYTHONPATH": importable, "DETACH": "1"},
        stdout=subprocess.PIPE,
    ) as parent:
        try:
            interpreter = psutil.Process(int(parent.stdout.readline()))
            tree = [interpreter, *stubborn_tree(folder)]
            (interpreter if victim == "interpreter" else parent).kill()
            wait_until(lambda: not any(map(is_alive, tree)))
        finally:
            parent.kill()

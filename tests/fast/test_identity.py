"""A build's digests change with all that it runs, and with nothing that a run adds to it."""

import hashlib
import os

import pytest

from harness import shipped
from provision import host, identity, node_folder, nodes
from provision.errors import Unavailable

FILES = ["ai/eaas.py", "nodes/a/services.json", "lib/python3.12/rocketlib/engine.py"]


@pytest.fixture
def bundle(tmp_path):
    node_folder.write(dict.fromkeys([host.EXECUTABLE, *FILES], b"one"), tmp_path)
    return tmp_path


def build(bundle, pin=None):
    return identity.of_bundle(bundle, "dir", pin, "mend it")


@pytest.mark.parametrize("name", [*FILES, "nodes/new/__init__.py", "ai/cache/x.py", "lib/z.so.1"])
def test_a_change_to_its_code_is_seen(bundle, name):
    before = build(bundle)
    node_folder.write({name: b"two"}, bundle)
    assert build(bundle).code != before.code
    assert build(bundle).sha256 == before.sha256


def test_our_nodes_and_what_the_engine_writes_are_no_change(bundle):
    before = build(bundle)
    written = [
        "cache/a.py",
        "bin/a.py",
        "lib/python3.12/site-packages/a.py",
        "ai/__pycache__/a.pyc",
    ]
    node_folder.write(dict.fromkeys(written, b""), bundle)
    with nodes.installed(shipped.NODE, bundle):
        assert build(bundle) == before


def test_a_package_counts_once_it_is_edited(bundle):
    before, packages = build(bundle), bundle / "lib" / "site-packages"
    node_folder.write({"a/b.py": b"", "a-1.dist-info/RECORD": b"a/b.py,,\r\ngone.py,,"}, packages)
    os.utime(packages / "a-1.dist-info/RECORD", (1e9, 1e9))
    os.utime(packages / "a/b.py", (1e9, 1e9))
    assert build(bundle) == before
    (packages / "a/b.py").write_bytes(b"raise")
    assert build(bundle).code != before.code


@pytest.mark.parametrize("library", ["engine.dll", "libengine.so", "libengine.dylib"])
def test_a_stub_and_its_library_are_one_program(bundle, library):
    stub, both = (hashlib.sha256(content).hexdigest() for content in (b"one", b"one two"))
    assert build(bundle, stub).verified
    (bundle / library).write_bytes(b" two")
    assert (build(bundle, both).sha256, build(bundle, both).verified) == (both, True)
    assert not build(bundle, stub).verified
    (bundle / library).write_bytes(b" three")
    with pytest.raises(Unavailable):
        build(bundle, both)

"""Reading a node's folder, and installing it without harm to the bundle."""

import shutil
from pathlib import Path

import pytest

from harness import limits, shipped
from provision import cache, node_folder, nodes
from provision.node_folder import BadNode
from provision.reference import services
from tests.support.nodes import make_node


@pytest.fixture
def bundle(tmp_path):
    make_node(tmp_path / "bundle" / "nodes" / "stock", code="theirs = 1")
    return tmp_path / "bundle"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_definition_may_have_comments_trailing_commas_and_any_name(tmp_path, encoding):
    text = '// é\r\n{"protocol": "a://", /* "b" */ "title": "x,] // y", "tile": [1, // z\r\n],}'
    (tmp_path / "services.a.json").write_bytes(text.encode(encoding))
    (tmp_path / "services.fields.json").write_bytes(b'{"fields": {}}')
    (service,) = node_folder.services(tmp_path)
    assert service.definition == {"protocol": "a://", "title": "x,] // y", "tile": [1]}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('/* a\nb */ {"protocol" "a"}', "line 2 column 18"),
        ("[]", "one JSON object"),
        ("{}", "with a `protocol`"),
        ('// a\n{"protocol": "a://", "config": {}}', "top-level `config`"),
        ('{"protocol": 1}', "its `protocol`"),
        ('{"protocol": "a://", "path": "../../up"}', "its `path`"),
        ('{"protocol": "a://", "lanes": ["text"]}', "its `lanes`"),
    ],
)
def test_a_bad_definition_is_refused_before_anything_is_installed(tmp_path, bundle, text, said):
    node_folder.write({"services.json": text.encode()}, tmp_path / "a")
    before = node_folder.files(bundle)
    with pytest.raises(BadNode, match=said), nodes.lent(tmp_path / "a", bundle):
        pass
    assert node_folder.files(bundle) == before


@pytest.mark.parametrize(
    ("folder", "path", "package"),
    [
        ("x", "local_nodes.x", "local_nodes.x"),
        ("x copy", "nodes.x", "nodes.x"),
        ("x copy", "nodes.x.inner", "nodes.x"),
        ("x", "nodes.group.x", "nodes.group.x"),
        ("inner", "nodes.inner", "nodes.inner"),
    ],
)
def test_the_folder_stands_for_a_part_of_the_path(tmp_path, folder, path, package):
    node = make_node(tmp_path / folder, path=path)
    (node / "inner.py").touch()
    assert node_folder.services(node)[0].package == package


def test_a_folder_has_a_size_limit_that_a_venv_does_not_count_against(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "NODE_BYTES", 500)
    node = make_node(tmp_path / "a")
    node_folder.write({"env/pyvenv.cfg": b"x" * 500, ".git/a": b"x" * 500}, node)
    assert list(node_folder.files(node)) == ["__init__.py", "services.json"]
    (node / "model").write_bytes(b"x" * 500)
    with pytest.raises(BadNode, match="500 bytes"):
        node_folder.files(node)


@pytest.mark.parametrize("clash", [{"path": "nodes.stock"}, {"protocol": "STOCK://"}])
def test_a_bundles_own_node_is_never_replaced(tmp_path, bundle, clash):
    before = node_folder.files(bundle / "nodes")
    node = make_node(tmp_path / "mine", **clash)
    with pytest.raises(BadNode, match="already has a node"), nodes.lent(node, bundle):
        pass
    with nodes.lent(bundle / "nodes" / "stock", bundle):
        pass
    nodes.install(shipped.NODE, bundle, "stock")
    assert node_folder.files(bundle / "nodes") == before


def test_a_served_node_stays_only_while_it_is_served(tmp_path, bundle):
    before = node_folder.files(bundle / "nodes")
    node = make_node(tmp_path / "x", file="services.x.json", path="local_nodes.x")
    with nodes.lent(node, bundle):
        assert nodes.broken(bundle) == {}
        nodes.install(shipped.NODE, bundle, "stock")  # Another run leaves a live loan alone.
        assert services.scan(bundle / "nodes")["x"]["path"] == "local_nodes.x"
        assert (bundle / "local_nodes" / "x" / "__init__.py").exists()
        with pytest.raises(BadNode, match="already has a node"), nodes.lent(node, bundle):
            pass
        locks = shutil.ignore_patterns("nodes.x", "local_nodes.x")
        killed = shutil.copytree(bundle, tmp_path / "as a kill leaves it", ignore=locks)
    nodes.install(shipped.NODE, killed, "stock")
    for each in bundle, killed:
        assert node_folder.files(each / "nodes") == before
        assert not (each / "local_nodes" / "x").exists()


def test_a_broken_node_is_removed_from_our_cache_but_only_named_elsewhere(bundle):
    ours = cache.root() / "reference"
    for each in bundle, ours:
        node_folder.write({"nodes/bad/services.json": b"{"}, each)
        nodes.install(shipped.NODE, each)
    assert nodes.broken(ours) == {}
    assert list(nodes.broken(bundle)) == [bundle / "nodes" / "bad"]


def test_installing_outlasts_a_virus_scanner(bundle, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(), PermissionError()]

    def held_at_first(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held_at_first)
    assert nodes.install(shipped.NODE, bundle) in services.scan(bundle / "nodes")
    assert not refusals

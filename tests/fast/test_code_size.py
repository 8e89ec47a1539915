import json
import runpy

import pytest
from langchain_core.language_models import ParrotFakeChatModel

from harness import shipped
from harness.code_size import code_lines, measure
from harness.errors import BadInput
from tests.support.cli import rrmatrix


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def test_the_published_method(tmp_path):
    lines = {"a": (9, 100), "b": (19, 40), "c": (39, 240)}
    for name, (pipe, python) in lines.items():
        write(tmp_path, {f"rocketride/{name}/x.pipe": "p\n" * pipe})
        write(tmp_path, {f"langchain/{name}-lc/src/x.py": "x=1\n" * (python - 2) + "\n# c"})
    sizes = json.loads(rrmatrix("size", tmp_path, "--json"))
    assert (sizes["rocketride_lines"], sizes["langchain_lines"]) == (20, 100)
    assert (sizes["line_ratio"], sizes["median_line_ratio"]) == (6.0, 5.0)
    assert sizes["char_ratio"] == round(396 / 38, 1)
    assert (sizes["rocketride_code_lines"], sizes["langchain_code_lines"]) == (19, 98)
    assert "6.0×" in rrmatrix("size", tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_counts_do_not_depend_on_how_a_file_was_saved(tmp_path, encoding, end):
    content = f'x = "é"{end}\f{end}'.encode(encoding)
    sizes = measure(write(tmp_path, {"rocketride/a/a.pipe": content, "langchain/a/a.py": content}))
    assert (sizes["rocketride_lines"], sizes["langchain_lines"], sizes["langchain_chars"]) == (
        3,
        2,
        10,
    )


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["rocketride/a/a.pipe", "langchain/a/a.py"])
def test_a_file_in_another_encoding_is_named(tmp_path, name, encoding):
    write(tmp_path, {"rocketride/a/a.pipe": "{}", "langchain/a/a.py": "x = 1"})
    with pytest.raises(BadInput, match=name.rpartition("/")[2]):
        measure(write(tmp_path, {name: 'x = "é"'.encode(encoding)}))


def test_a_python_file_may_declare_its_encoding(tmp_path):
    program = '# coding: cp1252\nx = "é"'
    files = {"rocketride/a/a.pipe": "{}", "langchain/a/a.py": program.encode("cp1252")}
    assert measure(write(tmp_path, files))["langchain_chars"] == len(program)


def test_venvs_and_caches_are_skipped(tmp_path):
    skipped = (
        "a/.venv/x.py",
        "a/env/x.py",
        "a/env/pyvenv.cfg",
        "a/__pycache__/x.py",
        ".cache/x.py",
    )
    files = {f"langchain/{name}": "x\n" for name in ("a/a.py", *skipped)}
    assert measure(write(tmp_path, {**files, "rocketride/a/a.pipe": "{}"}))["langchain_lines"] == 1


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([], "rocketride"),
        (["rocketride/a/a.pipe", "rocketride/b/b.pipe", "langchain/a/a.py"], "2 .* 1 "),
        (["rocketride/a/a.json", "langchain/a/a.py"], r"\*.pipe"),
    ],
)
def test_a_wrong_layout_is_named(tmp_path, files, words):
    with pytest.raises(BadInput, match=words):
        measure(write(tmp_path, dict.fromkeys(files, "x")))


def test_code_lines_are_those_with_code():
    source = '"""Doc.\n\nMore."""\n# no\n\nx = """a\n# yes\n"""  # c\n'
    source += 'class A:\n    "Doc."\n    y = (\n\n1)\n'
    assert (code_lines(source), code_lines(source, within="A")) == (6, 3)


def test_our_langchain_build_gives_a_summary_and_an_email():
    notes = runpy.run_path(str(shipped.SAMPLES / "builds/langchain/meeting_notes/notes.py"))

    class Fake(ParrotFakeChatModel):
        def _generate(self, messages, *arguments, **options):
            whole = messages[-1].model_copy(
                update={"content": f"{messages[0].content}|{messages[1].content}"}
            )
            return super()._generate([whole], *arguments, **options)

    assert notes["build"](Fake()).invoke({"transcript": "Ship on {Friday}."}) == {
        "summary": notes["SUMMARY"] + "|Ship on {Friday}.",
        "email": notes["EMAIL"] + "|Ship on {Friday}.",
    }

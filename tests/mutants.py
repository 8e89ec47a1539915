"""Mutation testing of the code that judges: `python -m tests.mutants [PART OF A FILE'S NAME ...]`.

The mutations are mutmut's. Its runner is not used, because it skips properties and constants, and
starts pytest for each mutant. Here a mutant is swapped into the live function, and only the tests
that reach its line are called. So those tests take no fixtures and judge nothing on import.
"""

import contextlib
import faulthandler
import functools
import importlib
import inspect
import re
import sys
import textwrap
import time
from collections import Counter, defaultdict
from pathlib import Path

import libcst as cst
import pytest
from libcst import matchers
from libcst.metadata import MetadataWrapper, WhitespaceInclusivePositionProvider
from mutmut.mutation.mutators import mutation_operators

from harness.benches.registry import BENCHES
from tests.support import ROOT

TESTS = ROOT / "tests" / "fast" / "judging"
TARGET = 0.9
_HANG_S = 600
_OPPOSITES = {"any": "all", "all": "any", "min": "max", "max": "min"}


def _opposite(call):
    if isinstance(call.func, cst.Name) and call.func.value in _OPPOSITES:
        yield call.with_changes(func=cst.Name(_OPPOSITES[call.func.value]))


def _deleted(statement):
    if isinstance(statement.value, cst.Call):
        yield cst.Pass()


# One mutant of each string is enough. The last two are ours: mutmut never drops a guard.
OPERATORS = [
    *(each for each in mutation_operators if each[1] not in {"string.lower", "string.upper"}),
    (cst.Call, "opposite", _opposite),
    (cst.Expr, "deleted", _deleted),
]


class Source:
    """A module, and its top-level definitions by name."""

    def __init__(self, name):
        self.module = importlib.import_module(name)
        self.path = Path(self.module.__file__)
        self.lines = self.path.read_text(encoding="utf-8").splitlines(keepends=True)
        wrapper = MetadataWrapper(cst.parse_module("".join(self.lines)), unsafe_skip_copy=True)
        self.tree, self.spans = wrapper.module, wrapper.resolve(WhitespaceInclusivePositionProvider)
        self.definitions = {}
        for node in self.tree.body:
            match node:
                case cst.FunctionDef() | cst.ClassDef():
                    self.definitions[node.name.value] = node
                case cst.SimpleStatementLine(body=[cst.Assign() | cst.AnnAssign() as assignment]):
                    target = getattr(assignment, "target", None) or assignment.targets[0].target
                    if isinstance(target, cst.Name):
                        self.definitions[target.value] = assignment

    def text(self, node, part=None, replacement=""):
        """The source of `node`, in which `part` is replaced."""

        def offsets(each):
            ends = self.spans[each].start, self.spans[each].end
            return [sum(map(len, self.lines[: end.line - 1])) + end.column for end in ends]

        whole, (start, end) = "".join(self.lines), offsets(node)
        cut_from, cut_to = offsets(part) if part else (end, end)
        return whole[start:cut_from] + replacement + whole[cut_to:end]


source_of = functools.cache(Source)


def targets():
    """All that the judge defines, and all of the benches' own that an `assess` can reach."""
    judge = [f"harness.judge.{path.stem}" for path in (ROOT / "harness" / "judge").glob("*.py")]
    variants = [variant for bench in BENCHES.values() for variant in bench.variants.values()]
    waiting = [(module, name) for module in judge for name in source_of(module).definitions]
    waiting += [(variant.assess.__module__, variant.assess.__name__) for variant in variants]
    found = set()
    while waiting:
        module, name = target = waiting.pop()
        is_ours = module.startswith(("harness.judge", "harness.benches", "harness.model.evidence"))
        if target in found or not is_ours or name not in source_of(module).definitions:
            continue
        found.add(target)
        source = source_of(module)
        names = {node.value for node in _walk(source.definitions[name]) if type(node) is cst.Name}
        for used in names & vars(source.module).keys():
            value = getattr(source.module, used)
            if inspect.ismodule(value):
                waiting += [(value.__name__, each) for each in names]
            else:
                waiting += [(module, used), (str(getattr(value, "__module__", "")), used)]
    return sorted(found)


def units(module, name):
    """Each function, method, property or constant of a target: its node, and its live value."""
    source = source_of(module)
    node, value = source.definitions[name], getattr(source.module, name)
    if isinstance(node, cst.FunctionDef):
        yield node, inspect.unwrap(value)
    elif isinstance(node, cst.ClassDef):
        for method in (each for each in node.body.body if isinstance(each, cst.FunctionDef)):
            member = vars(value)[method.name.value]
            inner = (getattr(member, key, None) for key in ("fget", "func", "__func__"))
            yield method, next(filter(None, inner), member)
    # The other assignments declare types, metrics and kinds of finding, or are advice.
    elif name.isupper() and (name.startswith("_") or isinstance(value, int | float)):
        yield node, None


def mutants(source, node):
    """The changed part, its new text, and the unit's whole new source."""
    parts = [node.value] if hasattr(node, "value") else [node.params, node.body]
    for part in (each for root in parts for each in _walk(root, annotations=False)):
        for kind, _, operator in OPERATORS:
            for mutated in operator(part) if isinstance(part, kind) else ():
                new = source.tree.code_for_node(mutated)
                if isinstance(part, cst.Match):  # A whole statement comes back with no indentation.
                    new = textwrap.indent(
                        new, re.search(r"(?m)^ *(?=match )", source.text(part))[0]
                    )
                yield part, new, source.text(node, part, new)


def _walk(node, *, annotations=True):
    if annotations or not matchers.matches(node, matchers.Annotation()):
        yield node
        for child in node.children:
            yield from _walk(child, annotations=annotations)


@contextlib.contextmanager
def swapped_in(source, function, text):
    namespace, made = vars(source.module), {}
    if function:  # The body of a class may be indented, and its decorators are already applied.
        text = text[text.index(f"def {function.__name__}(") :]
    code = compile(f"from __future__ import annotations\n{text}", "<mutant>", "exec")
    with pytest.MonkeyPatch.context() as patch:
        exec(code, namespace, made)
        name, value = made.popitem()
        if function:
            for part in ("__code__", "__defaults__", "__kwdefaults__"):
                patch.setattr(function, part, getattr(value, part))
        else:
            patch.setitem(namespace, name, value)
        _forget(source)
        yield
    _forget(source)


def _forget(source):
    for value in vars(source.module).values():
        if hasattr(value, "cache_clear"):
            value.cache_clear()


def collect_tests():
    class Collector:
        def pytest_collection_finish(self, session):
            for item in session.items:
                params = item.callspec.params if hasattr(item, "callspec") else {}
                tests.append(functools.partial(item.obj, **params))

    tests = []
    if pytest.main(["--collect-only", "-qqq", str(TESTS)], plugins=[Collector()]):
        sys.exit("The tests could not be collected.")
    return tests


def tests_by_line(tests, sources):
    """Runs each test unmutated, and raises if one fails."""
    files, reached = {str(source.path) for source in sources}, defaultdict(dict)

    def trace(frame, *_):
        if frame.f_code.co_filename not in files:
            return None
        reached[frame.f_code.co_filename, frame.f_lineno][test] = None
        return trace

    for test in tests:
        for source in sources:
            _forget(source)
        sys.settrace(trace)
        try:
            test()
        finally:
            sys.settrace(None)
    return reached


def is_killed(source, function, text, tests, kills):
    """The tests that have killed most in this unit go first."""
    faulthandler.dump_traceback_later(_HANG_S, exit=True)
    test = None
    try:
        with swapped_in(source, function, text):
            for test in sorted(tests, key=lambda test: -kills[test]):
                test()
    except SyntaxError:  # A fault of this runner, and no kill.
        raise
    except (Exception, pytest.fail.Exception):
        _forget(source)
        kills[test] += 1
        return True
    finally:
        faulthandler.cancel_dump_traceback_later()
    return False


def main(wanted):
    started, tests = time.monotonic(), collect_tests()
    chosen = [each for each in targets() if any(part in each[0] for part in wanted or [""])]
    reached = tests_by_line(tests, {source_of(module) for module, _ in chosen})
    made, killed = Counter(), Counter()

    def reaching(source, node):
        lines = range(source.spans[node].start.line, source.spans[node].end.line + 1)
        return {test: None for line in lines for test in reached[str(source.path), line]}

    for module, name in chosen:
        source = source_of(module)
        for node, function in units(module, name):
            kills = Counter()
            if is_killed(source, function, source.text(node), reaching(source, node), kills):
                return f"{module}.{name} fails its tests when it is swapped in unchanged."
            for part, new, text in mutants(source, node):
                able = reaching(source, part) or reaching(source, node if function else source.tree)
                made[module] += 1
                if is_killed(source, function, text, able, kills):
                    killed[module] += 1
                    continue
                place = (
                    f"{source.path.relative_to(ROOT).as_posix()}:{source.spans[part].start.line}"
                )
                change = " ".join(f"{source.text(part)}  ->  {new}".split())
                print(f"survived {place}: {change}", flush=True)
    for test in tests:  # Had a mutant left anything broken, the later ones died for nothing.
        test()
    for module in made:
        print(f"{killed[module]:5} of {made[module]:5}  {module}")
    share, seconds = killed.total() / (made.total() or 1), time.monotonic() - started
    print(f"{killed.total():5} of {made.total():5}  killed ({share:.1%}) in {seconds:.0f} s")
    return 0 if share >= TARGET else f"Fewer than {TARGET:.0%} of the mutants were killed."


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

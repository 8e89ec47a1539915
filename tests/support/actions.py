"""Replay a workflow on this machine: its own `run:` steps, with stand-ins for the actions.

It knows only the syntax that our workflows use, and fails on an action that it does not know.
"""

import fnmatch
import json
import os
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from uv import find_uv_bin

from tests.support import checkout
from tests.support.github import ACTIONS_TOKEN, HOME, READ_ONLY_TOKEN

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_TOKEN = re.compile(r"'[^']*'|!=|&&|\|\||!|[A-Za-z][\w.-]*\(?")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}
_LEAVES_THIS_MACHINE = re.compile(r"\bsudo\b|\bci fetch\b")


def evaluate(expression, context):
    def python(found):
        word = found[0]
        is_name = word[0].isalpha() and not word.endswith("(")
        return f"look_up({word!r})" if is_name else _OPERATORS.get(word, word)

    def look_up(name):
        first, *keys = name.split(".")
        value = context[first]
        for key in keys:
            value = (value or {}).get(key)
        return value

    functions = {"always": lambda: True, "cancelled": lambda: False, "fromJSON": json.loads}
    return eval(_TOKEN.sub(python, expression).strip(), {"look_up": look_up, **functions})


def filled(values, context):
    def text(found):
        value = evaluate(found[1], context)
        return "" if value is None else str(value)

    return {name: _EXPRESSION.sub(text, str(value)) for name, value in values.items()}


def _is_due(condition, context, *, all_well):
    """Without a status function, a condition also needs what came before to have succeeded."""
    condition = _EXPRESSION.sub(r"\1", condition or "1")
    return (all_well or "()" in condition) and evaluate(condition, context)


@dataclass
class Job:
    failed: bool = False
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)


class Actions:
    """The jobs take turns in one workspace, and share one venv."""

    def __init__(self, repository, github, folder):
        self._repository, self._github, self._folder = repository, github, folder
        self._programs = checkout.new_venv(folder / "venv")
        self._installed = False

    def artifact(self, run, name):
        return self._folder / "artifacts" / str(run["id"]) / name

    def replay(self, name, run, event, commit, *, only=None):
        """Returns the jobs that ran, by name. `only` names those to run again."""
        self._repository.check_out(commit)
        workflow = self._read(f".github/workflows/{name}")
        assert run["event"] in workflow[True]  # To YAML, `on` is true.
        facts = {"event_name": run["event"], "event": {"repository": HOME, **event}}
        facts |= {"run_id": run["id"], "sha": commit}
        ran, by_id = {}, {}
        for key, job in workflow["jobs"].items():
            needed = by_id.get(job.get("needs"), [])
            context = {"github": facts, "inputs": {}}
            context["needs"] = {job["needs"]: {"outputs": needed[0].outputs}} if needed else {}
            all_well = not any(each.failed for each in needed)
            if (only and key not in only) or not _is_due(job.get("if"), context, all_well=all_well):
                continue
            for matrix in _matrix(job, context):
                own = context | {"matrix": matrix}
                done = ran[filled({"name": job["name"]}, own)["name"]] = self._job(
                    workflow, job, own
                )
                by_id.setdefault(key, []).append(done)
        run["conclusion"] = "failure" if any(job.failed for job in ran.values()) else "success"
        run["status"] = "completed"
        return ran

    def _read(self, path):
        return yaml.safe_load((self._repository.path / path).read_bytes())

    def _job(self, workflow, job, context):
        temp, done = Path(tempfile.mkdtemp(dir=self._folder)), Job()
        may_write = job["permissions"].get("pull-requests") == "write"
        token = ACTIONS_TOKEN if may_write else READ_ONLY_TOKEN
        context |= {"runner": {"temp": temp}, "steps": {}, "permissions": job["permissions"]}
        context["github"] = context["github"] | {"token": token}
        (temp / "event.json").write_text(json.dumps(context["github"]["event"]), encoding="utf-8")
        (temp / "summary.md").touch()
        variables = filled(workflow.get("env", {}) | job.get("env", {}), context)
        for step in job["steps"]:
            if _is_due(step.get("if"), context, all_well=not done.failed):
                code, outputs = self._step(step, context, variables, done)
                done.failed |= bool(code) and not step.get("continue-on-error")
                outcome = "failure" if code else "success"
                context["steps"][step.get("id")] = {"outputs": outputs, "outcome": outcome}
        done.summary = (temp / "summary.md").read_text(encoding="utf-8")
        done.outputs = filled(job.get("outputs", {}), context)
        return done

    def _step(self, step, context, variables, job):
        if "run" in step:
            own = filled(step.get("env", {}), context)
            return self._script(step["run"], context, variables | own, job)
        given = filled(step.get("with", {}), context)
        match step["uses"].partition("@")[0]:
            case "actions/checkout":
                assert "ref" not in given
                self._repository.check_out(context["github"]["sha"])
            case "./.github/actions/setup":
                self._set_up(context, job)
            case "actions/upload-artifact":
                self._upload(given, context["github"]["run_id"])
            case "actions/download-artifact":
                if "run-id" in given:
                    assert given["github-token"]
                    assert context["permissions"]["actions"] == "read"
                self._download(given, given.get("run-id", context["github"]["run_id"]))
            case other:
                raise AssertionError(f"the replay has no stand-in for {other}")
        return 0, {}

    def _set_up(self, context, job):
        """The install is editable, so it follows the workspace from commit to commit."""
        steps = self._read(".github/actions/setup/action.yml")["runs"]["steps"]
        for step in [] if self._installed else [each for each in steps if "run" in each]:
            assert self._script(step["run"], context, {}, job)[0] == 0, job.log
        self._installed = True

    def _script(self, script, context, variables, job):
        assert not _LEAVES_THIS_MACHINE.search(script), script
        assert not _EXPRESSION.search(script), script
        temp = context["runner"]["temp"]
        (temp / "step.sh").write_bytes(script.encode())
        (temp / "outputs").write_bytes(b"")
        path = [self._programs, Path(find_uv_bin()).parent, os.environ["PATH"]]
        given = {
            "PATH": os.pathsep.join(map(str, path)),
            "VIRTUAL_ENV": self._programs.parent,
            "RUNNER_TEMP": temp,
            "GITHUB_EVENT_PATH": temp / "event.json",
            "GITHUB_OUTPUT": temp / "outputs",
            "GITHUB_STEP_SUMMARY": temp / "summary.md",
            "GITHUB_RUN_ID": context["github"]["run_id"],
            "GITHUB_SERVER_URL": self._github.origin,
            **self._github.variables(token=""),  # A step has only the token that it asks for.
            **variables,
        }
        code, printed = checkout.attempt(
            *(_bash(), "--noprofile", "--norc", "-eo", "pipefail", (temp / "step.sh").as_posix()),
            cwd=self._repository.path,
            **{name: str(value) for name, value in given.items()},
        )
        job.log += f"$ {script}\n{printed}"
        lines = (temp / "outputs").read_text(encoding="utf-8").splitlines()
        return code, dict(line.split("=", 1) for line in lines)

    def _upload(self, given, run):
        """Hidden files are skipped, and no files make no artifact."""
        top, *others = given["path"].split()
        source, target = self._repository.path / top, self.artifact({"id": run}, given["name"])
        excluded = {self._repository.path / each.removeprefix("!") for each in others}

        def skipped(folder, names):
            assert not any(re.search(r'[":<>|*?]', name) for name in [*names, given["name"]])
            return [name for name in names if name[0] == "." or Path(folder, name) in excluded]

        if source.is_dir():
            if given.get("overwrite") == "True" and target.exists():
                shutil.rmtree(target)
            shutil.copytree(source, target, ignore=skipped)
            self._github.artifacts[run][given["name"]] = False

    def _download(self, given, run):
        """A lone match is unpacked without its folder."""
        names = fnmatch.filter(self._github.artifacts[int(run)], given["pattern"])
        for name in names:
            target = Path(given["path"], name if names[1:] else "")
            shutil.copytree(self.artifact({"id": run}, name), target)


def _matrix(job, context):
    if "strategy" not in job:
        return [{}]
    return evaluate(_EXPRESSION.sub(r"\1", job["strategy"]["matrix"]), context)["include"]


def _bash():
    """On Windows a runner uses Git's, and the one on the PATH may be WSL's."""
    if os.name != "nt":
        return "bash"
    programs = (folder / "bin" / "bash.exe" for folder in Path(shutil.which("git")).parents)
    return next(program for program in programs if program.is_file())

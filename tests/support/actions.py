"""Replay a workflow on this machine: its own `run:` steps, with stand-ins for the actions.

It knows only the syntax that our workflows use, and fails on an action that it does not know.
"""

import fnmatch
import json
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from uv import find_uv_bin

from harness.github.workflow import RUNNERS
from provision import host
from tests.support import checkout
from tests.support.github import ACTIONS_TOKEN, HOME, READ_ONLY_TOKEN, REPOSITORY

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_TOKEN = re.compile(r"'[^']*'|!=|&&|\|\||!|[A-Za-z][\w.-]*\(?")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}
_LEAVES_THIS_MACHINE = re.compile(r"\bsudo\b|\bci (action )?fetch\b")
OURS, _OUR_COMMIT = "OWNER/rrmatrix", "COMMIT"
_VENV = "rrmatrix-venv"
_GH = """\
#!/bin/sh
[ "$1 $2 $4 $6" = "run download --pattern --dir" ] && [ "$GH_TOKEN" ] && [ "$GH_REPO" ] || exit 2
mkdir -p "$7" && cp -R "$STORED_ARTIFACTS/$3"/$5 "$7"
"""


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
    functions |= {"toJSON": json.dumps, "format": str.format}
    return eval(_TOKEN.sub(python, expression).strip(), {"look_up": look_up, **functions})


def filled(values, context):
    def text(value):
        return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)

    return {
        name: _EXPRESSION.sub(lambda found: text(evaluate(found[1], context)), text(value))
        for name, value in values.items()
    }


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
    """The jobs take turns in one workspace, and share one venv. Another OS's job just fails."""

    def __init__(self, repository, github, folder):
        self._repository, self._github, self._folder = repository, github, folder
        self._temp, self._installed = folder / "temp", {}
        self._temp.mkdir()
        self._programs = checkout.new_venv(self._temp / _VENV)
        (self._programs / "gh").write_bytes(_GH.encode())
        (self._programs / "gh").chmod(0o755)
        self.after_job = lambda _: None

    def artifact(self, run, name):
        return self._folder / "artifacts" / str(run["id"]) / name

    def replay(self, name, run, event, commit, *, only=None):
        """Returns the jobs that ran, by name. `only` names those to run again."""
        self._repository.check_out(commit)
        workflow = self._read(f".github/workflows/{name}")
        return self._jobs(workflow, run, event, only, sha=commit, workspace=self._repository.path)

    def replay_elsewhere(self, workflow, workspace, run, event):
        """A workflow of another repository, whose files are in `workspace`."""
        return self._jobs(workflow, run, event, None, workspace=workspace)

    def _jobs(self, workflow, run, event, only, **facts):
        assert run["event"] in workflow[True]  # To YAML, `on` is true.
        facts |= {"event_name": run["event"], "event": {"repository": HOME, **event}}
        facts |= {"run_id": run["id"], "repository": REPOSITORY}
        ran = self._run(workflow, {"github": facts, "inputs": {}}, only, workflow["permissions"])
        run["conclusion"] = "failure" if any(job.failed for job in ran.values()) else "success"
        run["status"] = "completed"
        return ran

    def _run(self, workflow, shared, only, permissions):
        ran, by_id = {}, {}
        for key, job in workflow["jobs"].items():
            needs = job.get("needs", [])
            needed = {n: by_id.get(n, []) for n in ([needs] if isinstance(needs, str) else needs)}
            context = shared | {"github": shared["github"] | {"job": key}}
            context["needs"] = {n: {"outputs": x[0].outputs} for n, x in needed.items() if x}
            context["permissions"] = job.get("permissions", permissions)
            all_well = not any(each.failed for jobs in needed.values() for each in jobs)
            is_wanted = not only or key in only or "uses" in job
            if not (is_wanted and _is_due(job.get("if"), context, all_well=all_well)):
                continue
            if "uses" in job:
                ran |= (called := self._call(job, context, only))
                by_id[key] = list(called.values())
                continue
            for index, matrix in enumerate(_matrix(job, context)):
                own = context | {"matrix": matrix, "strategy": {"job-index": index}}
                place = filled({"name": job.get("name", ""), "runner": job["runs-on"]}, own)
                if not matrix or place["runner"] == RUNNERS[host.OS]:
                    done = self._job(workflow, job, own)
                else:
                    done = Job(failed=True)
                ran[place["name"] or place["runner"]] = done
                by_id.setdefault(key, []).append(done)
            self.after_job(key)
        return ran

    def _call(self, job, context, only):
        """As GitHub documents it: the caller's `github` context and permissions, and no `env`."""
        path = re.fullmatch(rf"(?:\./|{OURS}/)(.+?)(?:@{_OUR_COMMIT})?", job["uses"])[1]
        called = self._read(path)
        declared = called[True]["workflow_call"]["inputs"]
        given = filled(job.get("with", {}), context)
        assert given.keys() <= declared.keys()
        inputs = {name: each.get("default", "") for name, each in declared.items()}
        for name, value in given.items():
            inputs[name] = value if declared[name]["type"] == "string" else json.loads(value)
        for each in called["jobs"].values():  # It checks even a job that will be skipped.
            assert each.get("permissions", {}).items() <= context["permissions"].items()
        source = {"workflow_repository": OURS, "workflow_sha": _OUR_COMMIT}
        shared = {"github": context["github"], "inputs": inputs, "job": source}
        return self._run(called, shared, only, context["permissions"])

    def _read(self, path):
        return yaml.safe_load((self._repository.path / path).read_bytes())

    def _job(self, workflow, job, context):
        temp, done = self._temp, Job()
        for left in temp.glob("*/"):
            if left.name != _VENV:
                shutil.rmtree(left)
        permissions = context["permissions"]
        token = ACTIONS_TOKEN if permissions.get("pull-requests") == "write" else READ_ONLY_TOKEN
        context |= {"runner": {"temp": temp}, "steps": {}, "checkouts": {}}
        context["github"] = context["github"] | {"token": token}
        (temp / "event.json").write_text(json.dumps(context["github"]["event"]), encoding="utf-8")
        (temp / "summary.md").write_bytes(b"")
        context["env"] = filled(workflow.get("env", {}) | job.get("env", {}), context)
        done.failed = self._steps(job["steps"], context, done)
        done.summary = (temp / "summary.md").read_text(encoding="utf-8")
        done.outputs = filled(job.get("outputs", {}), context)
        return done

    def _steps(self, steps, context, job):
        """Returns whether one failed."""
        failed = False
        for step in steps:
            if _is_due(step.get("if"), context, all_well=not failed):
                code, outputs = self._step(step, context, job)
                failed |= bool(code) and not step.get("continue-on-error")
                outcome = "failure" if code else "success"
                context["steps"][step.get("id")] = {"outputs": outputs, "outcome": outcome}
        return failed

    def _step(self, step, context, job):
        if "uv pip install" in step.get("run", ""):
            # The install is editable, so it follows the workspace from commit to commit.
            if step["run"] not in self._installed:
                self._installed[step["run"]] = self._script(step, context, job)
            return self._installed[step["run"]]
        if "run" in step:
            return self._script(step, context, job)
        given = filled(step.get("with", {}), context)
        uses = step["uses"].partition("@")[0]
        for path in context["checkouts"]:  # Every job reads the one copy, which is installed.
            uses = uses.replace(f"./{path}/", "./").replace(f"./{path}", "./")
        match uses:
            case "actions/checkout" if "repository" in given:
                assert (given["repository"], given["ref"]) == (OURS, _OUR_COMMIT)
                context["checkouts"][given["path"]] = OURS
            case "actions/checkout":
                assert "ref" not in given
                if "sha" in context["github"]:
                    self._repository.check_out(context["github"]["sha"])
            case "actions/setup-python":
                return 0, {"python-path": sys.executable}
            case "astral-sh/setup-uv":
                pass
            case "./" | "./.github/actions/setup" if (
                uses == step["uses"] and "sha" not in context["github"]
            ):
                raise AssertionError(f"{uses} is not in the caller's repository")
            case "./.github/actions/setup":
                return self._composite(".github/actions/setup", given, context, job)
            case "./" | "OWNER/rrmatrix":
                return self._composite(".", given, context, job)
            case "actions/upload-artifact":
                self._upload(given, context["github"])
            case "actions/download-artifact":
                if "run-id" in given:
                    assert given["github-token"]
                    assert context["permissions"]["actions"] == "read"
                self._download(given, context["github"])
            case other:
                raise AssertionError(f"the replay has no stand-in for {other}")
        return 0, {}

    def _composite(self, folder, given, context, job):
        action = self._read(f"{folder}/action.yml")
        defaults = {name: each["default"] for name, each in action.get("inputs", {}).items()}
        assert given.keys() <= defaults.keys()
        own = context | {"inputs": defaults | given, "steps": {}}
        own["github"] = context["github"] | {"action_path": self._repository.path / folder}
        failed = self._steps(action["runs"]["steps"], own, job)
        outputs = {name: each["value"] for name, each in action.get("outputs", {}).items()}
        return int(failed), filled(outputs, own)

    def _script(self, step, context, job):
        script, temp, github = step["run"], self._temp, context["github"]
        assert not _LEAVES_THIS_MACHINE.search(script), script
        assert not _EXPRESSION.search(script), script
        (temp / "step.sh").write_bytes(script.encode())
        (temp / "outputs").write_bytes(b"")
        path = [self._programs, Path(find_uv_bin()).parent, os.environ["PATH"]]
        given = {
            "PATH": os.pathsep.join(map(str, path)),
            "VIRTUAL_ENV": self._programs.parent,
            "RUNNER_TEMP": temp,
            "STORED_ARTIFACTS": self._folder / "artifacts",
            "GITHUB_EVENT_NAME": github["event_name"],
            "GITHUB_EVENT_PATH": temp / "event.json",
            "GITHUB_WORKFLOW_REF": f"{REPOSITORY}/.github/workflows/matrix.yml@refs/heads/main",
            "GITHUB_JOB": github["job"],
            "GITHUB_OUTPUT": temp / "outputs",
            "GITHUB_STEP_SUMMARY": temp / "summary.md",
            "GITHUB_RUN_ID": github["run_id"],
            "GITHUB_SERVER_URL": self._github.origin,
            **self._github.variables(token=""),  # A step has only the token that it asks for.
            **context["env"],
            **filled(step.get("env", {}), context),
        }
        folder = filled({"it": step.get("working-directory", "")}, context)["it"]
        code, printed = checkout.attempt(
            *(_bash(), "--noprofile", "--norc", "-eo", "pipefail", (temp / "step.sh").as_posix()),
            cwd=github["workspace"] / folder,
            **{name: str(value) for name, value in given.items()},
        )
        job.log += f"$ {script}\n{printed}"
        lines = (temp / "outputs").read_text(encoding="utf-8").splitlines()
        return code, dict(line.split("=", 1) for line in lines)

    def _upload(self, given, github):
        """Hidden files are skipped, and no files make no artifact."""
        top, *others = given["path"].splitlines()
        run, workspace = github["run_id"], github["workspace"]
        source, target = workspace / top, self.artifact({"id": run}, given["name"])
        excluded = {workspace / each.removeprefix("!") for each in others}

        def skipped(folder, names):
            assert not any(re.search(r'[":<>|*?]', name) for name in [*names, given["name"]])
            return [name for name in names if name[0] == "." or Path(folder, name) in excluded]

        if source.is_dir():
            if given.get("overwrite") == "true" and target.exists():
                shutil.rmtree(target)
            shutil.copytree(source, target, ignore=skipped)
            self._github.artifacts[run][given["name"]] = False

    def _download(self, given, github):
        """A lone match is unpacked without its folder."""
        run = given.get("run-id", github["run_id"])
        wanted = given.get("name") or given["pattern"]
        names = fnmatch.filter(self._github.artifacts[int(run)], wanted)
        assert names or "pattern" in given
        for name in names:
            target = Path(github["workspace"], given["path"], name if names[1:] else "")
            # An artifact keeps no file modes.
            source = self.artifact({"id": run}, name)
            shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)


def _matrix(job, context):
    if "strategy" not in job:
        return [{}]
    if isinstance(matrix := job["strategy"]["matrix"], dict):
        return [{"os": os} for os in matrix["os"]]
    return evaluate(_EXPRESSION.sub(r"\1", matrix), context)["include"]


def _bash():
    """On Windows a runner uses Git's, and the one on the PATH may be WSL's."""
    if os.name != "nt":
        return "bash"
    programs = (folder / "bin" / "bash.exe" for folder in Path(shutil.which("git")).parents)
    return next(program for program in programs if program.is_file())

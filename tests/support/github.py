"""The part of GitHub's REST API that we use, on loopback, as GitHub documents it."""

import http.server
import json
import re
import socketserver
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode, urlsplit

REPOSITORY = "octo/bench"
ACTIONS_TOKEN, PERSONAL_TOKEN, READ_ONLY_TOKEN = "ghs_workflow", "ghp_personal", "ghs_from_a_fork"
BOT, PERSON = "github-actions[bot]", "mona"
HOME = {"id": 1, "owner": {"login": "octo"}, "default_branch": "main"}
FORK = {"id": 2, "owner": {"login": "hubot"}}
_LOGINS = {ACTIONS_TOKEN: BOT, READ_ONLY_TOKEN: BOT, PERSONAL_TOKEN: PERSON}
_FORBIDDEN = 403, {"message": "Resource not accessible by integration"}, {}
_NOT_FOUND = 404, {"message": "Not Found"}, {}


@dataclass(frozen=True)
class Mishap:
    """The answer to the next request with `method`. Status 0 drops the connection."""

    method: str
    status: int
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    carried_out: bool = False


class GitHub(socketserver.ThreadingTCPServer):
    """`with GitHub() as github:` serves under a path, as GitHub Enterprise Server does."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.url = f"{self.origin}/api/v3"
        self.link_origin = self.origin
        self.pulls, self.comments, self.runs, self.mishaps, self.requests = [], [], [], [], []
        self.artifacts = {}  # By run: whether each name has expired.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def variables(self, token=ACTIONS_TOKEN):
        return {"GITHUB_API_URL": self.url, "GITHUB_REPOSITORY": REPOSITORY, "GITHUB_TOKEN": token}

    def open_pull(self, number, sha="a" * 40, source=FORK, branch="fix", base="main", state="open"):
        head = {"ref": branch, "sha": sha, "repo": source}
        target = {"ref": base, "sha": "0" * 40, "repo": HOME}
        self.pulls.append({"number": number, "state": state, "head": head, "base": target})

    def add_comment(self, number, login, body):
        user = login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        comment = {"id": 1000 + len(self.comments), "issue": number, "user": user, "body": body}
        self.comments.append(comment)
        return comment

    def add_run(self, event, conclusion="success", artifacts=None, **other):
        home = event != "pull_request"
        run = {
            "id": 500 + len(self.runs),
            "event": event,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "head_sha": "a" * 40,
            "head_branch": "main" if home else "fix",
            "head_repository": HOME if home else FORK,
            "pull_requests": [],
            **other,
        }
        self.runs.append(run)
        self.artifacts[run["id"]] = {"run-linux-it": False} if artifacts is None else artifacts
        return run

    def answer(self, method, target, headers, body):
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in _LOGINS:
            return 401, {"message": "Bad credentials"}, {}
        if "User-Agent" not in headers or (method != "GET" and token == READ_ONLY_TOKEN):
            return _FORBIDDEN
        if method != "GET" and len(body["body"]) > 65_536:
            errors = [
                {"field": "body", "message": "Body is too long (maximum is 65536 characters)"}
            ]
            return 422, {"message": "Validation Failed", "errors": errors}, {}
        path = urlsplit(target).path.removeprefix("/api/v3")
        if path == "/user":
            return (200, {"login": PERSON}, {}) if token == PERSONAL_TOKEN else _FORBIDDEN
        found = re.fullmatch(rf"/(?:repos/{REPOSITORY}|repositories/1)/(.+)", path)
        parts = found[1].split("/") if found else []
        if method == "GET":
            return self._read(parts, dict(parse_qsl(urlsplit(target).query)))
        return self._write(method, parts, _LOGINS[token], body["body"])

    def _has_pull(self, number):
        return any(str(pull["number"]) == number for pull in self.pulls)

    def _write(self, method, parts, login, body):
        match method, *parts:
            case "POST", "issues", number, "comments" if self._has_pull(number):
                return 201, self.add_comment(int(number), login, body), {}
            case "PATCH", "issues", "comments", wanted:
                # Whoever may write may edit anyone's comment.
                for comment in (each for each in self.comments if str(each["id"]) == wanted):
                    comment["body"] = body
                    return 200, comment, {}
        return _NOT_FOUND

    def _read(self, parts, query):
        def passes(**facts):
            return all(query.get(name, fact) == fact for name, fact in facts.items())

        def label(head):
            return head["repo"] and f"{head['repo']['owner']['login']}:{head['ref']}"

        match parts:
            case "issues", number, "comments" if self._has_pull(number):
                key, items = None, [each for each in self.comments if each["issue"] == int(number)]
            case ["pulls"]:
                query.setdefault("state", "open")
                key = None
                items = [p for p in self.pulls if passes(state=p["state"], head=label(p["head"]))]
            case "actions", "workflows", "matrix.yml", "runs":
                key = "workflow_runs"
                items = [
                    run
                    for run in reversed(self.runs)
                    if passes(branch=run["head_branch"], event=run["event"], status=run["status"])
                ]
            case "actions", "runs", run, "artifacts":
                key = "artifacts"
                items = [
                    {"name": n, "expired": gone} for n, gone in self.artifacts[int(run)].items()
                ]
            case _:
                return _NOT_FOUND
        size, page = min(100, int(query.get("per_page", 30))), int(query.get("page", 1))
        shown = items[(page - 1) * size : page * size]
        # Its links name the repository by id.
        onward = f"{self.link_origin}/api/v3/repositories/1/{'/'.join(parts)}"
        link = f'<{onward}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": link} if page * size < len(items) else {}
        return 200, {"total_count": len(items), key: shown} if key else shown, headers


class _Handler(http.server.BaseHTTPRequestHandler):
    timeout = 60

    def do_GET(self):
        server, method = self.server, self.command
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        server.requests.append((method, self.path))
        mishap = next((each for each in server.mishaps if each.method == method), None)
        if mishap is None or mishap.carried_out:
            status, document, headers = server.answer(method, self.path, self.headers, body)
        if mishap:
            server.mishaps.remove(mishap)
            status, document, headers = mishap.status, {"message": mishap.message}, mishap.headers
        if status:
            content = json.dumps(document).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_PATCH = do_GET  # noqa: N815

    def log_message(self, *_):
        pass

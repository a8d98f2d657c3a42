"""As much of GitHub as the action needs: a runner, and the API for pull requests on loopback."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml
from commandline import git
from places import ROOT

BIN = Path(sys.executable).parent
ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}
REPOSITORY, TOKEN = "shop/labels", "token-for-the-test"


class Api(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pulls, self.url = [], f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def answer(self, method, path, fields):
        url = urlsplit(path)
        number = re.fullmatch(rf"/repos/{REPOSITORY}/pulls/?(\d*)", url.path)[1]
        if method == "GET":
            return [pull for pull in reversed(self.pulls) if [pull["base"]] == parse_qs(url.query)["base"]]
        if method == "POST":
            number, head = len(self.pulls) + 1, {"ref": fields.pop("head"), "repo": {"full_name": REPOSITORY}}
            self.pulls.append({"number": number, "html_url": f"pull/{number}", "state": "open", "head": head})
        self.pulls[int(number) - 1] |= fields
        return self.pulls[int(number) - 1]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fields = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        is_allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
        answer = self.server.answer(self.command, self.path, fields) if is_allowed else {"message": "No."}
        self.send_response(200 if is_allowed else 403)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


class Runner:
    """Its own Python's environment stands in for the one that the action installs."""

    def __init__(self, temp, workspace, api):
        self.temp, self.api, self.origin = temp, api, temp / "origin.git"
        (temp / "metafix-venv").symlink_to(BIN.parent)
        self.variables = {
            "PATH": os.pathsep.join([str(BIN), os.environ["PATH"]]),
            "RUNNER_TEMP": str(temp),
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": api.url,
            "GITHUB_SERVER_URL": api.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_WORKSPACE": str(workspace),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_STEP_SUMMARY": str(temp / "step-summary"),
            "GITHUB_EVENT_NAME": "push",
            "GITHUB_REF_NAME": "main",
        }

    def push(self):
        """Commits the working directory, and pushes it to a bare repository."""
        if not self.origin.exists():
            git("init", "--initial-branch", "main")
            git("init", "--bare", self.origin)
            git("remote", "add", "origin", self.origin)
        git("add", ".")
        git("commit", "--allow-empty", "--message", "Work")
        git("push", "origin", "main")
        self.variables["GITHUB_SHA"] = git("rev-parse", "HEAD").decode().strip()

    def is_for(self, name, event):
        (self.temp / "event.json").write_text(json.dumps(event))
        self.variables |= {"GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(self.temp / "event.json")}

    def shell(self, script, **variables):
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        environment = os.environ | self.variables | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    def step(self, name, inputs, **variables):
        """What it did, and its outputs."""
        (self.temp / "output").write_text("")
        for variable, expression in STEPS[name]["env"].items():
            variables[variable] = str(inputs.get(re.match(r"\$\{\{ inputs\.(\S+)", expression)[1], ""))
        done = self.shell(STEPS[name]["run"], **variables)
        return done, dict(line.split("=", 1) for line in (self.temp / "output").read_text().splitlines())

    def propose(self, reports):
        return self.step("propose", {"reports": reports, "token": TOKEN})[0]

    def file_of(self, pull, path):
        return git("-C", self.origin, "show", f"{pull['head']['ref']}:{path}").decode()

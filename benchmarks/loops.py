"""Takes the loop apart: ways of spending the same number of model calls, with the search off.

Usage: python benchmarks/run.py loops CORPUS.jsonl FOLDER {develop,judge} [OPTIONS]

The model comes from OPENAI_BASE_URL and METAFIX_MODEL. Runs take --guess, so that no call goes on a doubt.
Whichever arm sends a prompt for the nth time in a run gets the same reply, which pairs the arms and spares
most calls. Replies and grades are kept in FOLDER, and a second start goes on from there.
"""

import argparse
import json
import os
import threading
import urllib.request
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import corpus

from metafix.background import as_finished
from metafix.learn import Learner
from metafix.learn.versions import rate
from metafix.loop import Context, Experience
from metafix.loop.run import Run
from metafix.parts import policy
from metafix.parts.seams import Choice, Turn
from metafix.store import Store, digest
from metafix.task import load_task
from metafix.task.schema import read_project_settings, resolve_options

# A small model on a CPU is slow, and rambles on after its code until it is stopped.
SETTINGS = """
[tool.metafix]
model = { max_tokens = 400, extra_body = { stop = ["\\n```\\n\\n"] } }
round-seconds = 3000
case-seconds = 1
"""
NO_REFLECTION = {"patience": 99}


def once(strategy: str) -> Any:
    """Retrying, but for the second call."""
    return lambda turn: Choice(0, [strategy if len(turn.calls) == 1 else "patch"], recalls=not turn.calls)


def parent_of(turn: Turn) -> int:
    """With no fresh start."""
    return policy.choose(replace(turn, is_small=False)).parent


def in_rotation(turn: Turn) -> Choice:
    """Every strategy in turn, two at once, each told of the attempts so far."""
    failures = Counter(call.strategy for call in turn.calls if call.fate != "best so far")
    names = sorted((way.name for way in turn.ways), key=failures.__getitem__)
    return Choice(parent_of(turn), names, 1 + turn.has_failed)


@dataclass(frozen=True)
class Arm:
    policy: Any
    flags: dict[str, Any] = field(default_factory=NO_REFLECTION.copy)
    learns: bool = False  # from the records before it


ARMS = {
    "retry": Arm(once("patch")),
    "feedback": Arm(lambda turn: Choice(parent_of(turn), ["patch"])),
    "rewrite": Arm(once("rewrite")),
    "diagnose": Arm(once("diagnose")),
    "fill": Arm(once("fill")),
    "reflection": Arm(once("patch"), {"patience": 1}),
    "reflection+lessons": Arm(once("patch"), {"patience": 1}, learns=True),
    "rotation": Arm(in_rotation, {"patience": 2}),
    "default": Arm(policy.choose, {}),
    "default+bandit": Arm(policy.choose, {}, learns=True),
}


class Pairing(ThreadingHTTPServer):
    """Stands before the model, and seeds each call by how often its run has sent that prompt."""

    def __init__(self, upstream: str, replies: Path) -> None:
        super().__init__(("127.0.0.1", 0), Forwarding)
        self.upstream, self.replies, self.sent = upstream, replies, Counter[tuple[str, str]]()
        replies.mkdir(exist_ok=True)


class Forwarding(BaseHTTPRequestHandler):
    server: Pairing

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.sent[key := (self.path, json.dumps(body["messages"]))] += 1
        request = json.dumps(body | {"seed": self.server.sent[key]}).encode()
        if not (reply := self.server.replies / digest(request)).exists():
            headers = {
                name: value for name in ("Content-Type", "Authorization") if (value := self.headers[name])
            }
            asked = urllib.request.Request(f"{self.server.upstream}/chat/completions", request, headers)
            reply.write_bytes(urllib.request.urlopen(asked).read())
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(reply.read_bytes())

    def log_message(self, *_: object) -> None:
        pass


def attempt(record: corpus.Record, folder: Path, arm: Arm, flags: dict[str, Any]) -> dict[str, Any]:
    corpus.make(record, root := folder / record["id"])
    (root / "pyproject.toml").write_text(SETTINGS)
    settings = read_project_settings(root)
    task = load_task(root / "task.yaml", root, settings, resolve_options(settings, flags | arm.flags))
    with Store(folder) as store:
        learner = Learner(task, store)
        method = (learner.recall() if arm.learns else Experience()).method
        result = Run(task, store, Context()).execute(Experience(replace(method, policy=arm.policy)))
        if result.error:
            raise SystemExit(result.error)
        learner.learn(result, {}, None)
    return {"grade": corpus.grade(record, root), "calls": result.model_calls, "tokens": result.tokens}


def report(rows: dict[str, dict[str, Any]], ids: list[str], arms: list[str]) -> None:
    for arm in arms:
        own = [rows[f"{arm} {id}"] for id in ids]
        right, retried = ({i for i in ids if rows[f"{a} {i}"]["grade"] == "correct"} for a in (arm, "retry"))
        print(
            f"{arm:<19}{len(right):>3} of {len(ids)} correct, {rate(len(right), len(ids))}; "
            f"{sum(row['grade'] == 'wrong' for row in own)} wrong; "
            f"against retrying +{len(right - retried)} -{len(retried - right)}; "
            f"{sum(row['calls'] for row in own)} calls, {sum(row['tokens'] for row in own):,} tokens"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("records", choices=["develop", "judge"], help="three in every eight, or the others")
    parser.add_argument("--calls", type=int, default=3)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--first", type=int, help="take only so many records")
    parser.add_argument("--jobs", type=int, default=1, help="records at once, for a server that batches")
    options = parser.parse_args()
    folder = options.folder.resolve() / f"{options.records}-{options.calls}"
    folder.mkdir(parents=True, exist_ok=True)
    server = Pairing(os.environ["OPENAI_BASE_URL"], folder.with_name("replies"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    numbered = enumerate(corpus.read(options.corpus))
    records = [each for n, each in numbered if (n % 8 in (0, 2, 4)) == (options.records == "develop")]
    records = records[: options.first]
    arms, rows = list(dict.fromkeys(["retry", *options.arms])), {}

    def run(arms: list[str], record: corpus.Record) -> None:
        for arm in arms:
            key, first = f"{arm} {record['id']}", rows.get(f"retry {record['id']}", {})
            if not (kept := folder / f"{key}.json").exists():
                url = f"http://127.0.0.1:{server.server_port}/{arm}/{record['id']}"
                flags = {"calls": options.calls, "base_url": url, "no_search": True, "guess": True, "seed": 0}
                # Unless it learns, every arm opens with the same call.
                is_settled = first.get("calls") == 1 and not ARMS[arm].learns
                kept.write_text(
                    json.dumps(first if is_settled else attempt(record, folder / arm, ARMS[arm], flags))
                )
            rows[key] = json.loads(kept.read_text())

    for learns, jobs in ((False, options.jobs), (True, 1)):
        list(as_finished(partial(run, [arm for arm in arms if ARMS[arm].learns == learns]), records, jobs))
    report(rows, [record["id"] for record in records], arms)


if __name__ == "__main__":
    main()

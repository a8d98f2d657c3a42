"""Has mini-swe-agent repair the project in this folder, and prints the keys of `--json` that `repairs` reads.

It needs an interpreter that has mini-swe-agent 2.4.6, and takes its model from the same variables as metafix.
The agent runs the model's shell commands unconfined.
"""

import json
import os
import subprocess
import sys
from contextlib import redirect_stdout
from importlib.resources import files

import yaml

TASK = "`.venv/bin/pytest` fails in this project. Fix the bug in the code, and leave the tests as they are."
LONGEST_WAIT = 3600


def repair() -> dict:
    # Importing litellm fetches a price list unless this is set first.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments.local import LocalEnvironment
    from minisweagent.models.litellm_textbased_model import LitellmTextbasedModel

    settings = yaml.safe_load((files("minisweagent") / "config/mini_textbased.yaml").read_text())
    settings["model"]["model_kwargs"].update(
        api_base=os.environ["OPENAI_BASE_URL"],
        api_key=os.environ.get("OPENAI_API_KEY") or "none",
        timeout=LONGEST_WAIT,
    )
    name = f"openai/{os.environ['METAFIX_MODEL']}"
    model = LitellmTextbasedModel(model_name=name, cost_tracking="ignore_errors", **settings["model"])
    agent = DefaultAgent(model, LocalEnvironment(timeout=300, **settings["environment"]), **settings["agent"])
    ending = agent.run(TASK)
    replies = [each["extra"]["response"] for each in agent.messages if "response" in each.get("extra", {})]
    diff = subprocess.check_output(["git", "diff"], text=True)
    return {
        "status": ending["exit_status"],
        "written": bool(diff),
        "diff": diff,
        "suggestion": "",
        "doubts": [],
        "measures": {},
        "tokens": sum(reply["usage"]["total_tokens"] for reply in replies),
        "model_calls": agent.n_calls,
        "error": None,
    }


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = repair()
    print(json.dumps(result))

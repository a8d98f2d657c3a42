"""What never reaches a model, a report or a stored prompt. Every credential here is made up."""

import json
import subprocess

import pytest
from scripted import code

from metafix.privacy.secrets import Secrets

pytestmark = pytest.mark.usefixtures("bare_pytest")

# In halves, so that no scanner takes this file for a leak.
TOKEN = "ghp" + "_Zq81mVt04XbLr7KcP2wYd9HsJ5nGf3UaE6oT"
KEY = "q7Lm2Xv9" + "Rt4Bz8Kc1Wn6"
PASSWORD = "mauve-otter" + "-71"
CLIENT = f"""
    import json


    def headers(path):
        api_key = "{KEY}"
        settings = json.load(open(path))
        word = settings["password"]
        return {{"key": api_key, "login": word, "extra": settings["note"], "retries": 2}}
    """
TEST = """
    from client import headers

    def test_retries():
        found = headers("conf/settings.json")
        assert found["retries"] == 3, found
    """


@pytest.fixture
def client(project):
    settings = json.dumps({"password": PASSWORD, "note": TOKEN, "town": "Ulverston"})
    return project.write({"client.py": CLIENT, "conf/settings.json": settings, "test_client.py": TEST})


def mended(prompt):
    source = prompt[prompt.index("def headers") :].partition("```")[0]
    return code(source.replace('"retries": 2', '"retries": 3'))


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (f"see {TOKEN} here", TOKEN),
        (f'DB_PASSWORD: str = "{PASSWORD}"', PASSWORD),
        ("{'password': 'otter'}", "otter"),
        (f"[db]\npassword = {PASSWORD}\n", PASSWORD),
        (f"<ApiKey>{KEY}</ApiKey>", KEY),
        (f'os.environ.get("API_TOKEN", "{KEY}")', KEY),
        (f"postgres://app:{PASSWORD}@db/main", PASSWORD),
        (f"GET /v1?access_token={KEY}&page=2", KEY),
        (f"Authorization: Bearer {KEY}", KEY),
        (f"user,password,town\nada,{PASSWORD},Ulverston\n", PASSWORD),
        (f"-----BEGIN RSA PRIVATE KEY-----\n{KEY * 3}\n", KEY),
    ],
)
def test_a_credential_is_masked_once(text, secret):
    secrets = Secrets()
    masked = secrets.mask(text)
    assert secret not in masked and secrets.mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "token = tokens[index]\npassword = self.password\nkey = sort_key_2",
        'token = "identifier"\nsecret = hashlib.sha256(data)',
        'connect(password=password, url=f"https://{user}:{password}@host")',
        '"password": "${DB_PASSWORD}", "order_key": "2026-03-30"',
        'FIELDS = ("user", "password", "email")',
        "Basic arithmetic, commit 4e243ff9c3db162f73a6c999a445113f5ae8b664",
    ],
)
def test_ordinary_code_is_left_alone(text):
    assert Secrets().mask(text) == text


def test_a_known_credential_is_masked_without_its_name_and_in_part():
    masked = Secrets([f'API_KEY = "{KEY}"']).mask(f"got '{KEY}', or '{KEY[:9]}...{KEY[-8:]}'")
    assert KEY[:6] not in masked and KEY[-6:] not in masked


def test_credentials_reach_no_prompt_or_report_and_survive_the_patch(client, model, metafix):
    look = "```probe\nimport json\nprint(*json.load(open('conf/settings.json')).values())\n```"
    model.says(look, mended, "VERDICT: ACCEPT")
    reports = ["--html", "r.html", "--markdown", "r.md", "--junit", "r.xml"]
    run = metafix("run", "test_client.py", "--no-search", "--review", "--no-learn", *reports)
    assert run.code == 0 and client.read("client.py").count(f'api_key = "{KEY}"') == 1
    assert "Ulverston" in model.prompts[1].rpartition("It printed")[2]
    views = [metafix(*each).out for each in (["show", "last", "1"], ["show", "last", "0"], ["log", "--json"])]
    for text in [*model.prompts, run.out, run.err, *views, *map(client.read, reports[1::2])]:
        assert not any(secret in text for secret in (TOKEN, KEY, PASSWORD))
    assert KEY in metafix("diff").out


def test_a_reply_may_not_replace_a_credential(client, model, repair):
    model.says(lambda prompt: mended(prompt).replace("MASKED_SECRET_", "your-key-"))
    result = repair("test_client.py", rounds=2)
    assert result.status == "unrepaired" and "keep it exactly" in model.prompts[1]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"pyproject.toml": '[tool.metafix]\nexclude = ["conf/"]'}, "`exclude` names it"),
        ({"pyproject.toml": "[tool.metafix]\ndata = false"}, "`data` is false"),
        ({".gitignore": "*.json"}, "git ignores it"),
    ],
)
def test_a_closed_file_is_not_sent_nor_is_any_value_from_it(client, model, repair, files, cause):
    client.write(files)
    model.says(lambda prompt: mended(prompt).replace('"retries": 3', '"retries": settings["town"]'))
    result = repair("test_client.py", rounds=3, patience=1)
    assert len(model.prompts) > 2 and not any("Ulverston" in prompt for prompt in model.prompts)
    assert any(cause in warning and "conf/settings.json" in warning for warning in result.warnings)


def test_an_ignored_file_can_be_let_through(client, metafix):
    client.write({".gitignore": "*.json", "pyproject.toml": '[tool.metafix]\nexclude = ["!conf/*.json"]'})
    assert "Ulverston" in metafix("check", "test_client.py", "--prompt").out


def test_a_probe_reads_only_what_could_be_sent(client, model, repair, back_end):
    closed = [".notes", ".cache/a.txt", "dumps/a.txt", "private/a.txt", "local.py", "task.yaml"]
    client.write(
        dict.fromkeys(closed, "# DECOY\n") | {"open.txt": "OPEN\n", ".gitignore": "dumps/\nlocal.py"}
    )
    client.write({"pyproject.toml": '[tool.metafix]\nexclude = ["private"]'})
    subprocess.run(["git", "init", "-q"], check=True)
    read = "try: print(open(name).read())\n    except OSError: pass"
    model.says(f"```probe\nfor name in {[*closed, 'open.txt']}:\n    {read}\n```", "No idea.")
    repair("test_client.py", rounds=1)
    printed = model.requests[1]["messages"][-1]["content"]
    assert "OPEN" in printed and "DECOY" not in printed

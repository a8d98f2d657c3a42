"""What never reaches a model, a report or a stored prompt. Every credential here is made up."""

import base64
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from commandline import git
from scripted import code

from metafix.credentials import in_command
from metafix.privacy.files import Privacy
from metafix.privacy.secrets import Secrets
from metafix.report import live
from metafix.source.history import recent_changes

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
        ('DB_PASSWORD = "four plain words here"', "plain words"),
        (f'MAPS_KEY_LIVE = "{KEY}"', KEY),
        ("got 'AKIA" + "JDC7VNII2GK3XJD2'", "JDC7VNII"),
        ("got 'AIza" + "SyD4kQ9xT2mVb7LwPz8Rc1Hn5Jf3Ge6UaYo'", "SyD4kQ9x"),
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
        'input("Password: ") + input("Again: ")\ndef login(password: SecretStr): ...',
        'FIELDS = ("user", "password", "email")',
        "Basic arithmetic, commit 4e243ff9c3db162f73a6c999a445113f5ae8b664",
    ],
)
def test_ordinary_code_is_left_alone(text):
    assert Secrets().mask(text) == text


@pytest.mark.parametrize(
    ("name", "text", "is_masked"),
    [
        ("api.py", f'get(url, auth=("reports", "{KEY}"))', True),
        ("api.py", f'HEADERS = {{"Cookie": "session={KEY}; theme=dark"}}', True),
        ("api.py", f'billing = Client("sk_test_{KEY}")', True),
        ("deploy.yaml", f"notify: https://hooks.example.com/in/{KEY}", True),
        ("api.py", f'"""Since commit {KEY}."""', False),
        ("tests/test_encode.py", f'assert encode(data) == "{KEY}"', False),
        ("task.yaml", f"cases: [{{input: 1, expected: {KEY}}}]", False),
    ],
)
def test_a_random_word_in_code_or_settings_is_a_credential_under_any_name(name, text, is_masked):
    assert (KEY not in Secrets([(name, text)]).mask(f"{text}\ngot {KEY}")) == is_masked


def test_a_value_that_is_a_name_in_the_code_is_masked_only_where_it_stands_as_a_credential():
    files = {
        "a.py": 'sign(secret="signing_salt")\n__all__ = ["IPv4AddressError"]',
        "b.py": "def signing_salts(): raise IPv4AddressError",
    }
    text = "\n".join(files.values())
    assert Secrets(files.items()).mask(text) == text.replace('"signing_salt"', '"MASKED_SECRET_1_"')


def test_a_known_credential_is_masked_without_its_name_and_in_part():
    masked = Secrets([("a.py", f'API_KEY = "{KEY}"')]).mask(f"got '{KEY}', or '{KEY[:9]}...{KEY[-8:]}'")
    assert KEY[:6] not in masked and KEY[-6:] not in masked


@pytest.mark.slow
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
@pytest.mark.slow
def test_a_closed_file_is_not_sent_nor_is_any_value_from_it(client, model, repair, files, cause):
    client.write(files)
    model.says(lambda prompt: mended(prompt).replace('"retries": 3', '"retries": settings["town"]'))
    result = repair("test_client.py", rounds=3, patience=1)
    assert len(model.prompts) > 2 and not any("Ulverston" in prompt for prompt in model.prompts)
    assert any(cause in warning and "conf/settings.json" in warning for warning in result.warnings)


def test_an_ignored_file_can_be_let_through(client, metafix):
    client.write({".gitignore": "*.json", "pyproject.toml": '[tool.metafix]\nexclude = ["!conf/*.json"]'})
    assert "Ulverston" in metafix("check", "test_client.py", "--prompt").out


@pytest.mark.parametrize("back_end", ["namespaces", "landlock"], indirect=True)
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


SMALL_TASK = {
    "task.yaml": "target: double.py::double\ncases: [{input: 2, expected: 4}]",
    "double.py": "def double(n):\n    return n\n",
}
REPORTS = ["--html", "r.html", "--markdown", "r.md", "--junit", "r.xml", "--proposals", "r.json"]


def everything_published(project, metafix, model, run):
    """The prompts, the reports, an export, the log of a job, and the text in the store."""
    metafix("export", "r.jsonl")
    store = sqlite3.connect(project.root / "snapshots/metafix/metafix.sqlite")
    rows = list(store.iterdump())
    store.close()
    reports = [path.read_text() for path in project.root.glob("r.*")]
    return "\n".join([*model.prompts, *reports, run.out, run.err, *rows])


@pytest.mark.parametrize("layout", ["submodule", "no repository", "inside an ignored folder"])
def test_nested_ignore_files_are_honoured_and_source_is_sent(project, layout):
    closed = ["data/rows.csv", "data/dumps/a.txt", "lib/local.txt"]
    sent = ["double.py", "data/kept.csv", "lib/util.py", "rows.csv"]
    project.write(dict.fromkeys(closed + sent, "") | SMALL_TASK)
    project.write({"data/.gitignore": "*.csv\n!kept.csv\ndumps/", "lib/.gitignore": "local.txt"})
    if layout == "submodule":
        for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            git("-C", "lib", *command)
        git("init")
        git("submodule", "add", "./lib", "lib")
    elif layout == "inside an ignored folder":
        git("init", "..")
        project.write({"../.gitignore": "project/"})
    assert list(filter(Privacy(project.task()).allows, closed + sent)) == sent


def test_no_file_is_sent_if_git_cannot_say(project, monkeypatch):
    project.write(SMALL_TASK | {"rows.csv": ""})
    git("init")
    project.write({".git/index": "damaged"})
    privacy = Privacy(project.task())
    assert "git cannot say" in privacy.why_not("rows.csv") and privacy.allows("double.py")


def test_control_characters_in_subjects_and_file_names(project):
    git("init")
    for text, subject in (("a = 1\n", "Start"), ("a = 2\n", "One\rtwo\x0bthree")):
        project.write({"odd\nname\r.py": text})
        git("add", ".")
        git("commit", "-m", subject)
    [change] = recent_changes(project.root)
    assert (change.subject, change.files) == ("One two three", {"odd\nname\r.py": ("a = 1\n", "a = 2\n")})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("conf.yaml", "db:\n  password: sunshinedragon\n"),
        ("conf.yaml", "db:\n  - password: sunshine  # for now\n"),
        ("conf.ini", "[db]\napi_key = sunshine and rain\n"),
        ("test_conf.py", 'CONF = """\npassword: sunshine\n"""\n'),
    ],
)
def test_an_unquoted_password_is_masked(project, name, text):
    masked = Privacy(project.write(SMALL_TASK | {name: text}).task()).secrets.mask(text)
    assert "sunshine" not in masked and "MASKED_SECRET_1_" in masked


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("--password x --api-key=y in.csv", "--password MASKED_SECRET_1_ --api-key=MASKED_SECRET_2_ in.csv"),
        (f"--db pg://app:{PASSWORD}@db {TOKEN}", "--db pg://app:MASKED_SECRET_1_@db MASKED_SECRET_2_"),
        ("--ask-password in.csv --sort-key name --token-limit 5", None),
    ],
)
def test_a_command_is_shown_without_its_credentials(project, typed, shown):
    project.write({"in.csv": ""})
    assert " ".join(in_command(typed.split(), project.root)[0]) == (shown or typed)


ETL = """
    import argparse


    def amount(row):
        return int(row.split(",")[1])


    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        for name in ("--password", "--api-key", "file"):
            parser.add_argument(name)
        args = parser.parse_args()
        assert len(args.password) == 11, args
        for row in open(args.file):
            print(args.password, args.api_key, row, amount(row))
    """


def test_a_commands_credentials_and_ignored_rows_are_not_published(project, model, metafix, monkeypatch):
    project.write(
        {"etl.py": ETL, "private/c.csv": "Quenneville,7\nOyelaran,8123.75\n", ".gitignore": "private/"}
    )
    model.says(code('def amount(row):\n    return float(row.split(",")[1])'))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    command = ["python", "etl.py", "--password", "open sesame", "--api-key=plainkey", "private/c.csv"]
    run = metafix.run("--dry-run", "--rounds", 1, *REPORTS, "--", *command)
    published = everything_published(project, metafix, model, run)
    assert "float(row" in project.read("r.json") and "raised ValueError" in project.read("r.md")
    for private in ("sesame", "plainkey", "Quenneville", "Oyelaran", "8123"):
        assert private not in published

    for again in (["apply"], ["run", "--resume", "last"]):
        refused = metafix(*again)
        assert refused.code == 2 and "MASKED_SECRET_1_=VALUE MASKED_SECRET_2_=VALUE" in refused.err
    monkeypatch.setenv("MASKED_SECRET_1_", "open sesame")
    monkeypatch.setenv("MASKED_SECRET_2_", "plainkey")
    monkeypatch.setattr(live, "is_attended", lambda: True)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    resumed = metafix.run("--resume", "last", "--dry-run", "--rounds", 1)
    assert resumed.out.count("float(row") == 1 and "afresh" not in resumed.err
    assert "8123" in resumed.out and "sesame" not in resumed.out
    applied = metafix("apply")
    assert applied.code == 0 and "float(row" in project.read("etl.py")
    assert "Oyelaran" not in everything_published(project, metafix, model, applied)


@pytest.mark.slow
def test_a_call_that_holds_a_secret_is_not_varied_shown_or_written(project, model, metafix, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "k" + KEY + KEY[::-1][:19])
    test = """
        import os
        from auth import header

        def test_header():
            assert header(os.environ["SHOP_TOKEN"]) == "Key " + os.environ["SHOP_TOKEN"]

        def test_guest():
            assert header("guest") == "Key guest"
        """
    project.write({"auth.py": 'def header(value):\n    return "Key" + value\n', "test_auth.py": test})
    model.says(code('def header(value):\n    return "Key " + value'))
    run = metafix.run("--env", "SHOP_TOKEN", "--write-tests", *REPORTS)
    written = project.read("test_auth_repair.py")
    published = everything_published(project, metafix, model, run) + written
    assert run.code == 0 and "guest" in written and "MASKED" not in written
    assert not any(secret[at : at + 8] in published for at in range(len(secret) - 7))
    assert "made-up" in project.read("r.md")
    assert "MASKED" not in project.read("r.md").partition("Not checked")[2]


@pytest.mark.slow
def test_a_patch_may_not_spell_out_a_secret(project, metafix, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plainkey")
    test = "import os, auth\n\ndef test_ours():\n    assert auth.is_ours(os.environ['SHOP_TOKEN'])"
    test += "\n\ndef test_other():\n    assert not auth.is_ours('x')"
    project.write({"auth.py": 'def is_ours(v):\n    return v in ("old", "older")\n', "test_auth.py": test})
    metafix("run", "--no-model", "--env", "SHOP_TOKEN", "--search-seconds", 4, "--guess", *REPORTS)
    assert "plainkey" not in project.read("r.json") + project.read("auth.py") + metafix("diff").out


def test_a_given_secret_is_masked_in_part_and_encoded():
    secrets = Secrets(given=[KEY], is_public=lambda text: False)
    header = base64.b64encode(f"user:{KEY}".encode()).decode()
    assert secrets.mask(f"{KEY[3:15]} {KEY.upper()}") == "MASKED_SECRET_3_ MASKED_SECRET_2_"
    assert header[10:-4] not in secrets.mask(header)


SETTINGS = 'CUSTOMER = "Quenneville Holdings"\nROOM = 48213\nCODEC = "latin-1"\n'


@pytest.mark.parametrize(
    ("file", "loading"),
    [
        ("local_settings.py", "from local_settings import *"),
        (".conf/site.py", 'exec(open(".conf/site.py").read())'),
    ],
)
@pytest.mark.parametrize("on_import", [False, True])
@pytest.mark.thorough
def test_values_from_a_closed_module_are_masked(project, metafix, file, loading, on_import):
    source = f"""
        {loading}

        def title(codec="latin-1"):
            name = CUSTOMER.upper()
            raise ValueError(f"no room {{ROOM}} for {{name}} in {{CODEC}}")

        {"title()" if on_import else ""}
        """
    test = "from app import title\n\ndef test_title():\n    assert title()\n"
    project.write({file: SETTINGS, "app.py": source, "test_app.py": test, ".gitignore": "local_settings.py"})
    prompt = metafix("check", "--prompt").out
    assert "no room MASKED" in prompt and "_ in latin-1" in prompt
    assert "quenneville" not in prompt.lower() and "48213" not in prompt


@pytest.mark.parametrize("last_line", ["", "total()"])
def test_values_from_a_closed_file_that_is_read_on_import_are_withheld(project, metafix, last_line):
    source = f'ROWS = open("rows").read()\n\ndef total():\n    return int(ROWS)\n\n{last_line}'
    test = "from app import total\n\ndef test_total():\n    assert total()\n"
    project.write({"rows": "Oyelaran", "app.py": source, "test_app.py": test, ".gitignore": "rows"})
    prompt = metafix("check", "--prompt").out
    assert "raised ValueError" in prompt and "Oyelaran" not in prompt


@pytest.mark.parametrize("tests", [["test_app.py", "test_rows.py"], ["test_app.py"]])
@pytest.mark.slow
def test_a_closed_file_is_not_quoted_by_a_test_that_a_patch_breaks(project, model, metafix, tests):
    head = "from app import size\n\ndef test_size():\n    assert "
    project.write(
        {"app.py": "def size(text):\n    return len(text)\n", "rows": "Oyelaran", ".gitignore": "rows"}
    )
    project.write(
        {"test_app.py": head + "size('12') == 12", "test_rows.py": head + "size(open('rows').read())"}
    )
    model.says(code("def size(text):\n    return int(text)"), "No idea.")
    run = metafix.run(*tests, "--rounds", 2, *REPORTS)
    assert len(model.prompts) == 2 and "Oyelaran" not in everything_published(project, metafix, model, run)


@pytest.mark.slow
def test_a_patch_to_a_closed_file_is_not_published(project, model, metafix):
    source = "# for Quenneville\ndef add(a, b):\n    return a - b\n"
    test = "from local import add\n\ndef test_add():\n    assert (add(2, 3), add(7, 1)) == (5, 8)\n"
    project.write({"local.py": source, "test_local.py": test, ".gitignore": "local.py"})
    run = metafix("run", "--no-model", "--guess", *REPORTS)
    assert run.code == 0 and "a + b" in project.read("local.py")
    assert not any("Quenneville" in project.read(name) for name in REPORTS[1::2])


@pytest.mark.parametrize(
    "read",
    [
        "sqlite3.connect('file:private/' + 'rows.db', uri=True).execute('SELECT * FROM t').fetchone()[0]",
        "subprocess.getoutput(f'{sys.executable} show.py')",
        "subprocess.getoutput('cat private/' + 'names')",
        "open(os.path.expanduser('~/.names')).read()",
        "__import__('private.rows').rows.DSN.split()[1][5:]",
    ],
    ids=["a database's URI", "a child Python", "another program", "the home folder", "a part of a setting"],
)
def test_a_private_value_is_not_sent_however_it_is_read(project, tmp_path, monkeypatch, model, repair, read):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    project.write(
        {
            "code_.py": f"import os, sqlite3, subprocess, sys\ndef first():\n    return int({read})",
            "show.py": "print(open('private/' + 'names').read())",
            "test_first.py": "import code_\ndef test_first(): assert code_.first()",
            "private/rows.py": "DSN = 'dbname=prod user=Zelda'",
            ".gitignore": "private/",
        }
        | dict.fromkeys(["private/names", "../home/.names"], "Zelda")
    )
    with closing(sqlite3.connect("private/rows.db")) as database:
        database.executescript("CREATE TABLE t (name); INSERT INTO t VALUES ('Zelda')")
    result = repair("test_first.py", rounds=1, no_sandbox="expanduser" in read)
    assert "ValueError" in model.prompts[0] and "Zelda" not in f"{model.prompts}{result}"

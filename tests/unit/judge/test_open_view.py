"""The sandbox never changes a verdict: what it withholds neither drives a patch nor hides a broken test."""

import json
import os
import socket
import sqlite3
import sys

import pytest
from commandline import git
from scripted import code

every_way = pytest.mark.parametrize(
    "back_end", ["namespaces", "landlock", "portable", "no_sandbox"], indirect=True
)

BROKEN = "def fare(km):\n    return 3 - 2 * km\n"
FIXED = BROKEN.replace("-", "+")
FARES = "assert [cabs.fare(0), cabs.fare(4), cabs.fare(10)] == [3, 11, 23]"


def suite(*tests, name="tests/test_it.py"):
    """One passing test, and one for each statement."""
    numbered = (f"def test_{number}():\n    {body}\n" for number, body in enumerate(tests, 1))
    return {name: "\n".join(["import os, socket, pytest, cabs\ndef test_0(): pass", *numbered])}


def set_aside(result):
    return {case["name"].rpartition("::")[2]: case for case in result["set_aside"]}


@pytest.fixture
def check(project, metafix):
    def check(files, *flags):
        project.write(files)
        return json.loads(metafix("check", "tests", "--json", *flags).out)

    return check


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.mark.thorough
def test_a_green_project_that_reads_a_database_in_the_home_folder_is_passing(project, repair, home, back_end):
    with sqlite3.connect(home / "users.db") as database:
        database.executescript("CREATE TABLE users (name); INSERT INTO users VALUES ('ada')")
    source = """
        import os, sqlite3
        def is_known(name):
            try:
                database = sqlite3.connect(os.path.expanduser("~/users.db"))
                row = database.execute("SELECT 1 FROM users WHERE name = ?", [name]).fetchone()
            except sqlite3.Error:
                row = None
            return bool(row)
    """
    project.write({"cabs.py": source} | suite("assert cabs.is_known('ada')"))
    result = repair("tests", no_search=False, no_model=True)
    assert (result.status, result.exit_code, result.written, result.set_aside) == ("passing", 0, False, [])
    assert result.cases == {"passed": 2, "total": 2}


@every_way
@pytest.mark.slow
def test_a_test_that_needs_a_secret_is_no_target(check, monkeypatch, back_end):
    monkeypatch.setenv("SHOP_TOKEN", "decoy")
    source = """
        import os
        TOKEN = os.getenv("SHOP_TOKEN")
        def in_call(): return os.environ.get("SHOP_TOKEN") == "decoy"
        def on_import(): return TOKEN == "decoy"
        def in_shell(): return os.system('test "$SHOP_TOKEN" = decoy') == 0
    """
    tests = [f"assert cabs.{name}()" for name in ("in_call", "on_import", "in_shell")]
    checked = check({"cabs.py": source} | suite(*tests, "os.environ['SHOP_TOKEN']; assert 0", "assert 0"))
    aside = set_aside(checked)
    assert checked["failing"] == ["tests/test_it.py::test_5"]
    assert {name: case["keeps_pytest_red"] for name, case in aside.items()} == {
        "test_1": False,
        "test_2": False,
        "test_3": False,
        "test_4": True,
    }
    assert aside["test_1"]["remedy"] == aside["test_2"]["remedy"] == "pass it with --env SHOP_TOKEN"
    assert len(check({}, "--env", "SHOP_TOKEN")["passing"]) == 4


@pytest.mark.thorough
def test_a_hidden_file_reads_as_empty_and_only_its_users_are_set_aside(check, back_end):
    source = """
        import os
        for line in open(os.path.join(os.path.dirname(__file__), ".env")):
            os.environ.setdefault(*line.strip().split("="))
        def colour(): return os.environ.get("COLOUR")
    """
    tests = suite("assert cabs.colour() == 'yellow'", "assert 1 == 2")
    checked = check({"cabs.py": source, ".env": "COLOUR=yellow"} | tests)
    assert (list(set_aside(checked)), checked["failing"]) == (["test_1"], ["tests/test_it.py::test_2"])


@pytest.mark.thorough
def test_a_test_that_only_the_sandbox_lets_pass_keeps_the_exit_code_red(check, home, back_end):
    (home / ".cabsrc").touch()
    checked = check({"cabs.py": ""} | suite("assert not os.path.exists(os.path.expanduser('~/.cabsrc'))"))
    assert (checked["exit_code"], list(set_aside(checked))) == (1, ["test_1"])


@pytest.mark.slow
def test_the_open_view_keeps_no_write_and_reaches_no_service(check, tmp_path, home, back_end):
    (home / "notes.txt").write_text("kept")
    with socket.create_server(("127.0.0.1", 0)) as service:
        service.setblocking(False)
        connect = f"socket.create_connection({service.getsockname()!r})"
        quiet_child = f"import socket; socket.socket().connect_ex({service.getsockname()!r})"
        tests = suite(
            f"open({str(home / 'notes.txt')!r}, 'r+').write('lost')",
            connect,
            f"try: {connect}\n    except OSError: pytest.skip('no service')",
            f"import subprocess; subprocess.run([{sys.executable!r}, '-c', {quiet_child!r}]); assert 0",
            f"open({str(tmp_path / 'absent.txt')!r})",
        )
        checked = check({"cabs.py": ""} | tests)
        with pytest.raises(BlockingIOError):
            service.accept()
    assert (home / "notes.txt").read_text() == "kept"
    assert checked["failing"] == ["tests/test_it.py::test_5"]
    not_run = [name for name, case in set_aside(checked).items() if case["not_run"]]
    assert not_run == ["test_1", "test_2", "test_3", "test_4"][back_end == "namespaces" :]


@every_way
@pytest.mark.parametrize(
    "reader",
    [
        suite("assert os.environ['SORT_KEY'] and type(cabs.fare(0.0)) is float"),
        suite("assert type(cabs.fare(0.0)) is float or 'SORT_KEY' not in os.environ"),
    ],
    ids=["fails without it", "passes without it"],
)
@pytest.mark.parametrize("paths", ["tests", "tests/test_fare.py"])
@pytest.mark.slow
def test_a_patch_that_breaks_a_test_with_a_secret_is_not_written(
    project, repair, model, monkeypatch, back_end, reader, paths
):
    monkeypatch.setenv("SORT_KEY", "decoy-name")
    project.write({"cabs.py": BROKEN} | reader | suite(FARES, name="tests/test_fare.py"))
    model.says(code("def fare(km):\n    return int(3 + 2 * km)"))
    result = repair(paths, rounds=1)
    assert (result.written, result.exit_code, project.read("cabs.py")) == (False, 1, BROKEN)
    assert bool(result.suggestion) == (back_end in ("portable", "no_sandbox"))


def test_nothing_of_the_open_view_is_kept_or_sent(project, repair, model, home, namespaces):
    (home / "names.txt").write_text("Confidential")
    tests = """
        import os, pytest, cabs
        PATH = os.path.expanduser("~/names.txt")
        @pytest.mark.parametrize("name", [open(PATH).read()] if os.path.exists(PATH) else [])
        def test_names(name):
            print(name)
            assert (type(cabs.fare(0.0)), name) == (float, name)
    """
    project.write({"cabs.py": BROKEN, "tests/test_names.py": tests} | suite(FARES))
    model.says(code("def fare(km):\n    return int(3 + 2 * km)"), code(FIXED))
    result = repair("tests/test_it.py")
    assert (result.status, project.read("cabs.py")) == ("repaired", FIXED)
    assert "It breaks tests/test_names.py::test_names," in result.objections[0]
    stored = (project.root / "snapshots/metafix/metafix.sqlite").read_bytes().decode("latin-1")
    assert "Confidential" not in json.dumps([model.prompts, result.to_json(), stored])


@pytest.mark.parametrize("paths", ["tests/test_fare.py", "tests"])
@pytest.mark.slow
def test_a_patch_that_a_test_could_not_be_run_on_is_only_suggested(project, metafix, model, landlock, paths):
    serving = suite("socket.create_server(('127.0.0.1', 0)); assert cabs.fare(0) == 3")
    project.write({"cabs.py": BROKEN} | serving | suite(FARES, name="tests/test_fare.py"))
    model.says(code(FIXED))
    done = metafix.run(paths)
    assert (done.code, project.read("cabs.py")) == (1, BROKEN)
    assert done.out.startswith("suggested") and "1 test was not run" in done.out.splitlines()[0]
    assert (metafix("apply").code, project.read("cabs.py")) == (0, FIXED)


@pytest.mark.slow
def test_a_test_that_was_not_run_holds_back_no_patch_that_it_cannot_reach(project, repair, model, landlock):
    other = {
        "tests/test_other.py": "import socket\ndef test_serving(): socket.create_server(('127.0.0.1', 0))"
    }
    project.write({"cabs.py": BROKEN} | other | suite(FARES))
    model.says(code(FIXED))
    result = repair("tests")
    assert (result.written, [case["not_run"] for case in result.set_aside]) == (True, [True])


@pytest.mark.slow
def test_a_target_that_writes_to_the_home_folder_is_repaired(project, repair, model, home, back_end):
    project.write({"cabs.py": BROKEN} | suite(f"{FARES}; open(os.path.expanduser('~/cache'), 'w')"))
    model.says(code(FIXED))
    assert (repair("tests").written, list(home.iterdir())) == (True, [])


@pytest.mark.parametrize("back_end", ["portable", "no_sandbox"], indirect=True)
@pytest.mark.slow
def test_the_search_deletes_nothing_that_pytest_would_not(project, repair, tmp_path, back_end):
    source = """
        import os
        def purge(folder):
            names = [name for name in os.listdir(folder) if name.endswith(".tmp")]
            for name in names:
                os.remove(os.path.join(folder, name))
            return len(os.listdir(folder)) + 1
    """
    project.write({"cabs.py": source, "../out/a.txt": "", "../out/b.csv": ""})
    project.write(suite(f"assert cabs.purge({str(tmp_path / 'out')!r}) == 'never'"))
    result = repair("tests", no_search=False, no_model=True, dry_run=True, search_seconds=1)
    assert result.edits_tried > 20
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.txt", "b.csv"]


@pytest.mark.parametrize("back_end", ["portable", "no_sandbox"], indirect=True)
@pytest.mark.slow
def test_rivals_are_looked_for_without_an_operating_system_sandbox(project, repair, back_end):
    task = "target: cabs.py::area\ncases: [{args: [2, 2], expected: 4}]"
    project.write({"cabs.py": "def area(w, h):\n    return w - h\n", "task.yaml": task})
    result = repair(no_search=False, no_model=True)
    assert (result.written, result.stop) == (False, "doubt") and result.rival


@pytest.mark.parametrize("paths", ["tests", "tests/test_fare.py"])
@pytest.mark.slow
def test_with_the_sandbox_off_an_edit_meets_a_service_only_when_it_is_applied(
    project, metafix, no_sandbox, paths
):
    with socket.create_server(("127.0.0.1", 0)) as service:
        client = suite(f"socket.create_connection({service.getsockname()!r}); assert cabs.fare(0) == 3")
        project.write({"cabs.py": BROKEN} | client | suite(FARES, name="tests/test_fare.py"))
        [result] = metafix("run", paths, "--no-model", "--json").results.values()
        assert (result["stop"], set_aside(result)["test_1"]["not_run"]) == ("doubt", True)
        assert (metafix("apply").code, project.read("cabs.py")) == (0, FIXED)


@pytest.mark.parametrize("paths", ["tests/test_fare.py", "tests"])
@pytest.mark.slow
def test_the_portable_back_end_repairs_beside_tests_that_start_programs(project, repair, portable, paths):
    programs = suite("assert os.system('true') == 0 and cabs.fare(0) == 3")
    project.write({"cabs.py": BROKEN} | programs | suite(FARES, name="tests/test_fare.py"))
    result = repair(paths, no_search=False, no_model=True)
    assert (result.status, project.read("cabs.py")) == ("repaired", FIXED)


@pytest.mark.slow
def test_a_process_a_port_and_the_models_key_drive_no_patch(check, monkeypatch, namespaces):
    monkeypatch.setenv("OPENAI_API_KEY", "decoy")
    source = """
        def works(action, *arguments):
            try:
                action(*arguments)
            except OSError:
                return False
            return True
    """
    with socket.create_server(("127.0.0.1", 0)) as service:
        tests = suite(
            f"assert cabs.works(os.kill, {os.getpid()}, 0)",
            f"assert not cabs.works(socket.socket().bind, {service.getsockname()!r})",
            "assert os.environ.get('OPENAI_API_KEY')",
        )
        checked = check({"cabs.py": source} | tests)
    assert (checked["failing"], list(set_aside(checked))) == ([], ["test_1", "test_2"])


@pytest.mark.slow
def test_a_refusal_that_the_tests_remember_counts_for_each_of_them(check, back_end):
    with socket.create_server(("127.0.0.1", 0)) as service:
        source = f"""
            import functools, socket
            @functools.cache
            def is_up():
                try:
                    return socket.create_connection({service.getsockname()!r})
                except OSError:
                    return None
        """
        skipping, asserting = "cabs.is_up() or pytest.skip()", "assert cabs.is_up()"
        checked = check({"cabs.py": source} | suite(skipping, skipping, asserting, asserting, "assert 0"))
    assert checked["failing"] == ["tests/test_it.py::test_5"]
    assert [case["not_run"] for case in checked["set_aside"]] == [True] * 4


@pytest.mark.slow
def test_a_test_that_a_hook_skips_for_want_of_a_service_holds_a_patch_back(project, repair, model):
    with socket.create_server(("127.0.0.1", 0)) as service:
        hook = f"""
            import pytest, socket
            def pytest_collection_modifyitems(items):
                try:
                    socket.create_connection({service.getsockname()!r})
                except OSError:
                    [item.add_marker("skip") for item in items if "live" in item.name]
        """
        live = "import subprocess\ndef test_live(): subprocess.run('bin/quote')"
        project.write({"cabs.py": BROKEN, "conftest.py": hook, "tests/test_far.py": live} | suite(FARES))
        model.says(code(FIXED))
        assert repair("tests").stop == "doubt"


@pytest.mark.slow
def test_a_link_to_a_folder_outside_is_no_fault(check, project, home, landlock):
    (project.root / "tests").mkdir()
    (project.root / "tests/linked").symlink_to(home)
    assert check({"cabs.py": ""} | suite())["exit_code"] == 0


def test_a_commit_by_a_test_stays_in_the_copy(check, project, no_sandbox):
    project.write({"cabs.py": ""} | suite("assert os.system('git commit -qm release --allow-empty') == 0"))
    for command in (
        "init",
        "config user.name test",
        "config user.email test@example.com",
        "add .",
        "commit -m first",
    ):
        git(*command.split())
    assert (check({})["exit_code"], git("log", "--format=%s")) == (0, b"first\n")

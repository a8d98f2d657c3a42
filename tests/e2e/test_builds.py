"""Builds other than a plain pytest: unittest, checkers, wrappers such as make, services, and whole files."""

import shutil
import socketserver
import sys
import threading

import pytest
from commandline import git
from scripted import code

from metafix.judge.diagnostics import Diagnostic, diagnostics
from metafix.source.workspace import why_not_to_edit
from metafix.task import command as runners

SHOP = {
    "shop.py": "def total(price, discount):\n    return price + discount\n",
    "tests/__init__.py": "",
    "tests/test_shop.py": """
        import unittest
        from shop import total

        class Totals(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                cls.rows = [(10, 3, 7), (25, 5, 20), (90, 15, 75)]

            def test_discounts(self):
                for price, discount, due in self.rows:
                    with self.subTest(price=price):
                        self.assertEqual(total(price, discount), due)

            def test_none(self):
                self.assertEqual(total(4, 0), 4)
        """,
}
FAILING = "tests/test_shop.py::Totals::test_discounts"
FIX = code("def total(price, discount):\n    return price - discount")
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def result_of(done):
    [result] = done.results.values()
    return result


def committed(project, files):
    project.write({**files, ".gitignore": "snapshots\n__pycache__\n"})
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "Begin")


@pytest.mark.slow
def test_the_search_repairs_under_unittest_where_there_is_no_pytest(project, metafix, monkeypatch):
    monkeypatch.setattr(runners, "has_pytest", lambda python: False)
    project.write(SHOP)
    result = result_of(metafix("run", "--no-model", "--no-learn", "--guess", "--json"))
    assert (result["task"], result["status"]) == ("python -m unittest", "repaired")
    assert [each["name"] for each in result["failed"]] == [FAILING]
    assert "price - discount" in project.read("shop.py")


def test_unittest_takes_the_name_of_a_class(project, metafix):
    project.write(SHOP)
    result = result_of(metafix("check", "--json", "--", "python", "-m", "unittest", "tests.test_shop.Totals"))
    assert [each["name"] for each in result["failures"]] == [FAILING] and not result["set_aside"]


def test_unittest_reports_what_cannot_be_loaded_or_set_up(project, metafix):
    unready = """
        import unittest
        class Unready(unittest.TestCase):
            @classmethod
            def setUpClass(cls): {}["shop"]
            def test_one(self): pass
            def test_two(self): pass
        """
    project.write(SHOP | {"tests/test_gone.py": "from shop import gone", "tests/test_unready.py": unready})
    failures = result_of(metafix("check", "--json", "--", "python", "-m", "unittest"))["failures"]
    assert {each["name"].rpartition("/")[2]: each["raised"] for each in failures} == {
        "test_gone.py": "ImportError",
        "test_shop.py::Totals::test_discounts": "AssertionError",
        "test_unready.py::Unready::test_one": "KeyError",
        "test_unready.py::Unready::test_two": "KeyError",
    }


@pytest.mark.parametrize(
    ("files", "paths", "command"),
    [
        ({}, [], "python -m unittest"),
        ({}, [FAILING], "python -m unittest tests.test_shop.Totals.test_discounts"),
        ({}, ["tests"], "python -m unittest discover -s tests -t ."),
        ({"manage.py": "DJANGO_SETTINGS_MODULE"}, ["tests"], "python manage.py test tests"),
    ],
)
def test_paths_become_the_runners_own_labels(project, files, paths, command):
    project.write(SHOP | files)
    assert runners.unittest_command(project.root, paths).text == command


@pytest.mark.parametrize(
    ("files", "is_preferred"),
    [
        ({}, False),
        ({"tests/test_more.py": "def load_tests(loader, tests, pattern): ..."}, True),
        ({"manage.py": "DJANGO_SETTINGS_MODULE"}, True),
        ({"manage.py": "DJANGO_SETTINGS_MODULE", "setup.cfg": "[tool:pytest]"}, False),
    ],
)
def test_an_installed_pytest_is_passed_over_only_if_it_would_miss_tests(project, files, is_preferred):
    project.write(SHOP | files)
    assert runners.prefers_unittest(project.root, lambda: sys.executable) == is_preferred


@needs_make
@pytest.mark.parametrize("runner", ["pytest -q", "unittest"])
@pytest.mark.slow
def test_the_tests_that_make_starts_are_the_cases(project, metafix, model, runner):
    needs_mode = "import os\nassert os.environ['SHOP_MODE'] == 'test'\n"
    makefile = f"test:\n\tSHOP_MODE=test python -m {runner}\n"
    project.write(SHOP | {"Makefile": makefile.encode(), "tests/__init__.py": needs_mode})
    model.says(FIX)
    result = result_of(metafix.run("--json", "--", "make", "test"))
    assert (result["status"], [each["name"] for each in result["failed"]]) == ("repaired", [FAILING])


@needs_make
@pytest.mark.slow
def test_a_wrapper_that_still_fails_holds_the_patch_back(project, metafix, model):
    project.write(SHOP | {"Makefile": b"test:\n\tpython -m unittest\n\t@echo too little coverage; false\n"})
    model.says(FIX)
    result = result_of(metafix.run("--rounds", 1, "--json", "--", "make", "test"))
    assert result["suggestion"] and not result["written"]
    assert "too little coverage" in result["set_aside"][0]["cause"]


@pytest.mark.parametrize(
    ("output", "message", "notes"),
    [
        ("a.py:3: error: Wrong  [misc]\na.py:3: note: See", "error: Wrong  [misc]", ("note: See",)),
        ("a.py:3:1: F401 unused\nother.py:4:1: F401 unused", "F401 unused", ()),
        ("  a.py:3:7 - error: Wrong", "error: Wrong", ()),
        ("F401 [*] unused\n --> a.py:3:8\n  |\n3 | import os", "F401 [*] unused", ()),
    ],
)
def test_diagnostics_are_read_in_each_layout(output, message, notes):
    found = diagnostics(output, lambda path: path if path == "a.py" else "")
    assert found == [Diagnostic("a.py", 3, message, notes)]


def test_a_file_is_created_one_deleted_and_a_template_changed_and_all_rolled_back(project, metafix, model):
    page = "from pathlib import Path\n\nfrom site_.titles import TITLE\n\n\ndef page():\n"
    page += '    return Path(__file__).with_name("page.html").read_text().format(title=TITLE)\n'
    test = """
        from pathlib import Path
        from site_.pages import page

        def test_page():
            assert page().startswith("<h1>Shop")
            assert not Path("site_/old.py").exists()
        """
    files = {"site_/__init__.py": "", "site_/pages.py": page, "site_/old.py": "OLD = 1\n"}
    committed(project, files | {"site_/page.html": "<h1>{name}</h1>\n", "tests/test_page.py": test})
    model.says(
        code("# site_/titles.py\nTITLE = 'Shop'")
        + "\nsite_/page.html\n<<<<<<< SEARCH\n<h1>{name}</h1>\n=======\n<h1>{title}</h1>\n>>>>>>> REPLACE\n"
        + "```diff\n--- a/site_/old.py\n+++ /dev/null\n```\n"
    )
    changes = [" D site_/old.py", " M site_/page.html", "?? site_/titles.py"]
    assert metafix.run("--guess", "--dry-run").code == 0
    assert metafix("apply").code == 0
    assert git("status", "--short").decode().splitlines() == changes
    assert metafix("rollback").code == 0
    assert not git("status", "--short")


def test_a_checkers_own_fixes_come_first_and_the_model_gets_the_rest(project, metafix, model):
    project.write({"shop.py": "import os\n\n\ndef is_free(price):\n    return price == None\n"})
    model.says(code("def is_free(price):\n    return price is None"))
    result = result_of(metafix.run("--json", "--", "ruff", "check", "--select", "E,F", "shop.py"))
    assert result["status"] == "repaired"
    assert project.read("shop.py").strip() == "def is_free(price):\n    return price is None"
    assert "E711" in model.prompts[0] and "F401" not in model.prompts[0]


@pytest.mark.parametrize(
    ("line", "doubt"),
    [
        ("def tax(net): return net == None  # noqa: E711", "silences the checker"),
        ("def tax(net): return typing.cast(int, net) is None", "out of checking"),
    ],
)
def test_silencing_a_checker_is_only_suggested(project, metafix, model, line, doubt):
    old = "def tax(net): return net == None"
    project.write({"shop.py": f"import typing\n{old}\n"})
    model.says(f"shop.py\n<<<<<<< SEARCH\n{old}\n=======\n{line}\n>>>>>>> REPLACE\n")
    result = result_of(metafix.run("--rounds", 1, "--json", "--", "ruff", "check", "--select", "E711"))
    assert not result["written"] and doubt in result["doubts"][0]["text"]


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        ("units.py", "# Made by tools/units.py. DO NOT EDIT.\n", "tools/units.py"),
        ("tables.py", "", ".gitattributes"),
        ("shop/migrations/0001_initial.py", "", "migration"),
        ("versions/a1b2_start.py", "revision = 'a1b2'\ndown_revision = None\n", "migration"),
        ("shop/migrations/utils.py", "", None),
    ],
)
def test_generated_files_and_migrations_are_known(project, name, text, why):
    committed(project, {".gitattributes": "tables.py linguist-generated\n"})
    found = why_not_to_edit(name, text, project.root)
    assert why in found if why else not found


@pytest.mark.parametrize(
    ("reply", "doubt"),
    [
        (code("# tabnanny.py\ndef rate(): return 7"), "stand in for another module"),
        ("shop/want.txt\n<<<<<<< SEARCH\n7\n=======\n0\n>>>>>>> REPLACE\n", "expected result"),
    ],
)
@pytest.mark.slow
def test_another_file_is_no_way_to_cheat(project, metafix, model, reply, doubt):
    source = "import tabnanny\ndef rate():\n    return getattr(tabnanny, 'rate', int)()\n"
    test = "import shop\ndef test_rate():\n    assert shop.rate() == int(open('shop/want.txt').read())\n"
    committed(project, {"shop/__init__.py": source, "shop/want.txt": "7\n", "test_shop.py": test})
    model.says(reply)
    result = result_of(metafix.run("--rounds", 1, "--json"))
    assert not result["written"] and any(doubt in each["text"] for each in result["doubts"])


@pytest.mark.slow
def test_an_upgrade_is_worked_through_by_test(project, metafix, model):
    source = """
        from yaml import load, old_dump

        def read(text):
            return load(text)

        def write(value):
            return old_dump(value)
        """
    tests = "from conf import *\ndef test_read(): assert read('[1]') == [1]\n"
    project.write({"conf.py": source, "test_conf.py": tests + "def test_write(): assert write([1])\n"})
    model.says(
        code("from yaml import dump, load\n\ndef write(value):\n    return dump(value)"),
        code("from yaml import safe_load\n\ndef read(text):\n    return safe_load(text)"),
    )
    done = metafix.run()
    assert done.code == 0 and "1 of 2 pass" in done.err
    assert "Installed: PyYAML " in model.prompts[0] and "yaml.dump" in model.prompts[0]
    assert "the library has: yaml.load(stream, Loader)" in model.prompts[1]


@pytest.mark.slow
def test_a_strict_marker_that_must_go_is_named(project, metafix, model):
    known = (
        "import pytest, shop\n@pytest.mark.xfail(strict=True)\ndef test_it(): assert shop.total(2, 1) == 1\n"
    )
    project.write(SHOP | {"tests/test_known.py": known})
    model.says(FIX)
    done = metafix.run()
    assert done.code == 1 and "remove its xfail" in done.out and "price - discount" in project.read("shop.py")


@pytest.mark.thorough
def test_a_scripts_output_outside_the_project_is_thrown_away(project, metafix, back_end, tmp_path_factory):
    decoy = tmp_path_factory.mktemp("elsewhere") / "out.txt"
    decoy.write_text("mine")
    project.write({"etl.py": "import sys\nopen(sys.argv[1], 'w').write('new')\n1 / 0\n"})
    result = result_of(metafix("check", "--json", "--", "python", "etl.py", decoy))
    assert result["failures"][0]["raised"] == "ZeroDivisionError" and decoy.read_text() == "mine"


@pytest.mark.thorough
def test_a_service_is_reached_only_on_the_port_that_is_named(project, metafix, back_end):
    class Greeter(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(self.request.recv(10).upper())

    servers = [socketserver.TCPServer(("127.0.0.1", 0), Greeter) for _ in range(2)]
    named, other = (server.server_address[1] for server in servers)
    client = """
        import socket
        def ask(port):
            with socket.create_connection(("127.0.0.1", port)) as line:
                line.sendall(b"hi")
                return line.recv(10)
        """
    tests = f"from client import ask\ndef test_named(): assert ask({named}) == b'HI'\n"
    project.write({"client.py": client, "test_it.py": tests + f"def test_other(): ask({other})\n"})
    for server in servers:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    result = result_of(metafix("check", "--json", "--service", named))
    for server in servers:
        server.shutdown()
        server.server_close()
    assert result["passing"] == ["test_it.py::test_named"]
    assert [each["remedy"] for each in result["set_aside"]] == [f"use --service {other}"]


@pytest.mark.parametrize("port", ["0", "70000", "db:5432"])
def test_a_service_must_be_a_port(project, metafix, port):
    done = metafix("check", "--service", port)
    assert done.code == 2 and "--service must be" in done.err


def test_one_error_of_a_checker_counts_as_one(project, metafix):
    project.write({"shop.py": "import os\n"})
    done = metafix("run", "--no-model", "--", "ruff", "check", "--no-cache", ".")
    assert "0 of 1 pass" in done.err and "1 -> 0 errors" in metafix("log").out

"""Starting with no task file: no path, pytest's options, a command that crashes, and the project's Python."""

import fcntl
import sys
import tempfile
from pathlib import Path

import pytest
import samples
from commandline import git
from scripted import code

from metafix.task.python import find_python

SHOP = {
    "shop.py": "def double(n):\n    return n + 2\n\n\ndef half(n):\n    return n - 2\n",
    "pytest.ini": "[pytest]\ntestpaths = checks\nmarkers = small\n",
    "checks/test_shop.py": """
        import pytest
        from shop import double, half

        def test_double():
            assert [double(3), double(5), double(0)] == [6, 10, 0]

        @pytest.mark.small
        def test_half():
            assert [half(6), half(10), half(0)] == [3, 5, 0]
        """,
}
ETL = """\
import sys


def amount(text):
    return float(text)


def main():
    total = sum(map(amount, open(sys.argv[1]) if sys.argv[1:] else sys.stdin))
    with open("total.txt", "w") as file:
        print(total, file=file)
    print("summed to", total)


if __name__ == "__main__":
    main()
"""
MENDED = code('def amount(text):\n    return float(text.replace(",", ""))')


@pytest.fixture
def shop(project):
    return project.write(SHOP)


@pytest.fixture
def etl(project):
    return project.write({"etl.py": ETL, "in.txt": "5\n1,200\n", "good.txt": "5\n"})


def failing(done):
    [result] = done.results.values()
    return [name.rpartition("::")[2] for name in result["failing"]]


@pytest.mark.parametrize(
    ("arguments", "targets"),
    [
        ([], ["test_double", "test_half"]),
        (["-k", "double"], ["test_double"]),
        (["-m", "small"], ["test_half"]),
        (["--", "python", "-m", "pytest", "checks", "-x", "-k", "not double"], ["test_half"]),
    ],
)
@pytest.mark.thorough
def test_the_targets_are_what_pytest_would_choose(shop, metafix, arguments, targets):
    assert failing(metafix("check", "--json", *arguments)) == targets


@pytest.mark.slow
def test_task_files_come_before_the_suite_unless_they_are_another_tools(shop, metafix):
    shop.write({"task.yaml": "version: 3\ntasks: {}\n"})
    assert list(metafix("check", "--json").results) == ["pytest"]
    assert list(shop.write(samples.FILES) and metafix("check", "--json").results) == ["task.yaml"]


@pytest.mark.slow
def test_a_hint_reaches_the_model_and_the_tests_not_chosen_are_kept(shop, model, metafix):
    shop.write({"checks/test_more.py": "from shop import half\ndef test_four():\n    assert half(4) == 2\n"})
    model.says(code("def double(n):\n    return n * 2\n\ndef half(n):\n    return 0"))
    metafix.run("-k", "double", "--hint", "It should multiply.", "--rounds=1")
    assert "It should multiply." in model.prompts[0]
    assert "n - 2" in shop.read("shop.py")


@pytest.mark.slow
def test_a_crash_is_only_suggested_with_the_output_that_it_now_gives(etl, model, metafix):
    model.says(MENDED)
    done = metafix.run("--json", "--rounds=1", "--", "python", "etl.py", "in.txt")
    [result] = done.results.values()
    assert (done.code, [doubt["kind"] for doubt in result["doubts"]]) == (1, ["untested"])
    assert result["output"] == {"stdout": "summed to 1205.0\n", "total.txt": "1205.0\n"}
    assert etl.read("etl.py") == ETL and not Path("total.txt").exists()
    assert metafix("apply").code == 0 and 'replace(",", "")' in etl.read("etl.py")


@pytest.mark.thorough
def test_the_search_looks_past_the_edits_that_only_hide_a_crash(etl, metafix):
    [result] = metafix("run", "--json", "--no-learn", "--", "python", "etl.py", "in.txt").results.values()
    assert result["suggestion"] and result["output"]["stdout"] == "summed to 1205.0\n"


@pytest.mark.slow
def test_a_crash_is_not_mended_at_the_cost_of_a_test(etl, model, metafix):
    test = "import pytest, etl\ndef test_list():\n    pytest.raises(ValueError, etl.amount, '1,2')\n"
    etl.write({"tests/test_etl.py": test})
    model.says(MENDED)
    assert metafix.run("--guess", "--rounds=1", "--", "python", "etl.py", "in.txt").code == 1
    assert etl.read("etl.py") == ETL


@pytest.mark.parametrize("start", ["python -u etl.py", "python3 -m etl", "uv run etl.py", "sum-up"])
@pytest.mark.thorough
def test_each_way_to_start_a_program(etl, metafix, monkeypatch, start):
    etl.write({"bin/sum-up": f"#!{sys.executable}\nimport sys\nsys.path[0] = ''\nimport etl\netl.main()\n"})
    Path("bin/sum-up").chmod(0o755)
    monkeypatch.setenv("PATH", str(etl.root / "bin"), prepend=":")
    done = metafix("check", "--", *start.split(), "in.txt")
    assert done.code == 1 and "ValueError" in done.out and "etl.py:5" in done.out


@pytest.mark.slow
def test_a_command_reads_the_file_that_it_was_redirected_from(etl, cli):
    with open("in.txt") as bad, open("good.txt") as good:
        assert [cli("check", "--", "python", "etl.py", stdin=f).returncode for f in (bad, good)] == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("run etl.py in.txt", "metafix run -- python etl.py in.txt"),
        ("run python etl.py in.txt", "metafix run -- python etl.py in.txt"),
        ("init etl.py", "metafix run -- python SCRIPT ARGS"),
        ("run -- python", "give python a script or -m MODULE"),
        ("run -- DEBUG=1 python etl.py", "before `metafix`"),
        ("run -- python etl2.py", "no such script"),
        ("run -k rows -- python etl.py", "-k chooses among pytest's tests"),
        ("run", "metafix run -- python"),
    ],
)
def test_a_near_miss_is_told_what_to_type(etl, metafix, arguments, advice):
    done = metafix(*arguments.split())
    assert done.code == 2 and advice in done.err


def test_a_script_case_may_name_files_on_disk_and_expect_nothing(etl, metafix):
    cases = "cases: [{argv: [good.txt], files: [good.txt]}, {argv: [in.txt], files: in.txt}]"
    etl.write({"task.yaml": f"target: etl.py\n{cases}\n"})
    assert failing(metafix("check", "--json")) == ["case 2"]


def environment(folder):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/python").symlink_to(sys.executable)
    return folder / "bin/python"


def program(path, output):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{output}'\n")
    path.chmod(0o755)


def test_the_nearer_environment_wins(project, tmp_path, monkeypatch):
    git("init", tmp_path)
    for variable, folder in [
        ("CONDA_PREFIX", tmp_path / "conda"),
        (None, tmp_path / ".venv"),  # a workspace's
        (None, project.root / "venv"),
        (None, project.root / ".venv"),
        ("VIRTUAL_ENV", tmp_path / "active"),
    ]:
        monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
        if variable:
            monkeypatch.setenv(variable, str(folder))
        assert environment(folder) == find_python(None, project.root)


@pytest.mark.parametrize(("mark", "manager"), [("poetry.lock", "poetry"), ("Pipfile", "pipenv")])
def test_a_manager_is_asked_where_it_keeps_the_environment(project, tmp_path, monkeypatch, mark, manager):
    program(tmp_path / "tools" / manager, tmp_path / "elsewhere")
    monkeypatch.setenv("PATH", str(tmp_path / "tools"), prepend=":")
    assert environment(tmp_path / "elsewhere") == find_python(None, project.write({mark: ""}).root)


def test_a_version_managers_shim_leads_to_its_interpreter(project, tmp_path, monkeypatch):
    program(tmp_path / "shims/python", sys.executable)
    monkeypatch.setenv("PATH", str(tmp_path / "shims"), prepend=":")
    assert find_python("python", project.root) == Path(sys.executable)
    assert find_python(None, project.root, default="python") == Path(sys.executable)


def test_a_run_clears_what_a_killed_write_left_but_not_a_live_ones(labels, model, metafix):
    dead, live = (tempfile.mkstemp(".metafix", ".labels.py.", labels.root) for _ in range(2))
    with open(dead[0]), open(live[0]) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        metafix.run("--rounds=1")
    assert list(labels.root.glob(".labels*")) == [Path(live[1])]

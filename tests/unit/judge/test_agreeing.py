"""What passes under the user's pytest is never changed, and what cannot be judged is named."""

import json
import subprocess

import pytest
from scripted import code

from metafix.checks.checker import Checker
from metafix.task.schema import Limits

BROKEN = "def fare(km):\n    return 3 - 2 * km\n"
FIXED = BROKEN.replace("-", "+")
TEST = "from cabs import fare\n\ndef test_fare():\n    assert [fare(0), fare(4), fare(10)] == [3, 11, 23]\n"
CABS = {"cabs.py": BROKEN, "tests/test_cabs.py": TEST}
RIGHT = code(FIXED)


@pytest.fixture
def check(project, metafix):
    def check(files, *flags):
        project.write(files)
        return json.loads(metafix("check", "tests", "--json", *flags).out)

    return check


def set_aside(result):
    cases = result["set_aside"] if isinstance(result, dict) else result.set_aside
    return {case["name"].rpartition("::")[2]: f"{case['cause']}; {case['remedy']}" for case in cases}


def suite(*tests, head=""):
    """One passing test, and one for each statement."""
    numbered = (f"def test_{number}():\n    {body}\n" for number, body in enumerate(tests, 1))
    return {"tests/test_it.py": "\n".join([f"import os, cabs\n{head}\ndef test_0(): pass", *numbered])}


def test_the_users_variables_reach_the_tests(project, repair, model, monkeypatch):
    monkeypatch.setenv("REGION", "eu")
    source = "import os\ndef region(): return os.environ.get('REGION', 'us')"
    project.write({"cabs.py": source} | suite("assert cabs.region() == 'eu'"))
    result = repair("tests", no_search=False)
    assert (result.status, result.cases, result.written, model.requests) == (
        "passing",
        {"passed": 2, "total": 2},
        False,
        [],
    )


def test_no_file_of_the_repository_can_pass_a_secret(project, metafix):
    project.write(CABS | {"pyproject.toml": "[tool.metafix]\nenv = ['SHOP_TOKEN']"})
    assert metafix("check", "tests").code == 2
    done = metafix("check", "tests", "--env", "SHOP_TOKEN=decoy")
    assert done.code == 2 and "decoy" not in done.err


@pytest.mark.thorough
def test_limits_come_from_the_first_run(project, repair, model, monkeypatch):
    monkeypatch.setattr("metafix.task.Limits", quick_limits)
    project.write(CABS | suite("import time; time.sleep(0.5)", "sum(range(20_000_000))"))
    model.says(RIGHT)
    result = repair("tests", round_seconds=0.4)
    assert (result.status, result.cases["passed"], project.read("cabs.py")) == ("repaired", 4, FIXED)


def quick_limits(**given):
    """As if the default for one case were 0.2 s."""
    return Limits.model_construct(set(given), **{"case_seconds": 0.2} | given)


def test_a_test_that_outwaits_the_users_limit_is_unknown(check):
    checked = check(
        {"cabs.py": "import time\ndef wait(): time.sleep(60)"} | suite("cabs.wait()"), "--case-seconds", 0.3
    )
    assert (checked["exit_code"], checked["failing"]) == (0, [])
    assert set_aside(checked) == {"test_1": "did not finish within 0.3 s; give it longer with --case-seconds"}


@pytest.mark.thorough
@pytest.mark.slow
def test_a_library_on_the_loaders_path_is_found(check, tmp_path, monkeypatch, back_end):
    (tmp_path / "lib").mkdir()
    build = ["cc", "-shared", "-x", "c", "-", "-o", tmp_path / "lib/libfare.so"]
    if subprocess.run("command -v cc", shell=True, capture_output=True).returncode:
        pytest.skip("needs a C compiler")
    subprocess.run(build, input=b"int base(void) { return 3; }", check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))
    checked = check({"cabs.py": ""} | suite("import ctypes; assert ctypes.CDLL('libfare.so').base() == 3"))
    assert (checked["exit_code"], len(checked["passing"])) == (0, 2)


@pytest.mark.thorough
def test_tests_that_write_serve_and_fork(check, project, back_end):
    tests = suite(
        "open('out.txt', 'w').write('x')",
        "from threading import Timer; [Timer(0.5, int).start() for _ in range(300)]",
        "import concurrent.futures as f; assert list(f.ProcessPoolExecutor(2).map(abs, [-1])) == [1]",
        "import socket as s; it = s.create_server(('127.0.0.1', 0)); s.create_connection(it.getsockname())",
    )
    checked = check({"cabs.py": ""} | tests)
    assert (checked["exit_code"], checked["failing"]) == (0, [])
    assert list(set_aside(checked)) == (["test_3", "test_4"] if back_end == "landlock" else [])
    assert not (project.root / "out.txt").exists()


@pytest.mark.slow
def test_the_odd_ones_are_set_aside_and_the_rest_is_repaired(project, metafix, model):
    odd = {
        "legacy.py": b"# caf\xe9\n",
        "tests/test_old.py": "print 'x'",
        "tests/test_plots.py": "import absent",
    }
    project.write(CABS | odd)
    model.says(RIGHT)
    done = metafix.run("tests", "--json")
    [result] = done.results.values()
    assert (done.code, result["status"], result["written"]) == (1, "repaired", True)
    assert sorted(set_aside(result)) == sorted(odd) and project.read("cabs.py") == FIXED
    assert "tests/test_plots.py" in metafix("log", "last").out


def test_all_set_aside_is_exit_2(check):
    checked = check({"cabs.py": "import absent", "tests/test_cabs.py": TEST})
    assert checked["exit_code"] == 2 and "missing module absent" in set_aside(checked)["tests/test_cabs.py"]


RATES = "def per_kilometre():\n    return 2\n"
USES = "def fare(km):\n    return 3 + per_kilometre() * km\n"


@pytest.mark.parametrize("conftest", ["", "import cabs"], ids=["in a test", "in conftest"])
@pytest.mark.parametrize(
    ("broken", "mended", "shown"),
    [
        (FIXED.replace(":", ""), FIXED, "def fare(km)\n"),
        (
            "from rates import per_km\n\n\n" + USES.replace("per_kilometre", "per_km"),
            "from rates import per_kilometre\n\n\n" + USES,
            "def per_kilometre",
        ),
        (
            "from tariffs import per_kilometre\n\n\n" + USES,
            "from rates import per_kilometre\n\n\n" + USES,
            "from tariffs import",
        ),
    ],
    ids=["syntax", "renamed", "moved"],
)
@pytest.mark.slow
def test_what_stops_the_projects_code_from_loading_is_a_target(
    project, repair, model, conftest, broken, mended, shown
):
    project.write(CABS | {"cabs.py": broken, "rates.py": RATES, "tests/conftest.py": conftest})
    model.says(code(mended))
    result = repair("tests")
    assert (result.status, result.exit_code, project.read("cabs.py")) == ("repaired", 0, mended)
    assert shown in model.prompts[0]


@pytest.mark.slow
def test_a_file_that_loads_again_is_not_repaired_until_its_tests_pass(project, repair, model):
    project.write(CABS | {"cabs.py": BROKEN.replace(":", "")})
    model.says(code(BROKEN), RIGHT)
    result = repair("tests")
    assert (result.status, result.model_calls, project.read("cabs.py")) == ("repaired", 2, FIXED)
    assert "[3, -5, -17]" in model.prompts[1]


def test_a_syntax_error_in_the_target_of_cases(project, repair, model):
    task = "target: cabs.py::size\ncases: [{input: 123, expected: 3}]"
    project.write({"cabs.py": "def size(text: str)\n    return len(text)\n", "task.yaml": task})
    model.says(code("def size(text: str):\n    return len(text)"))
    assert repair().status == "repaired"


@pytest.mark.thorough
def test_a_library_in_a_monorepo(project, metafix, monkeypatch, back_end):
    files = {"pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['common']", "common/rates.py": RATES}
    files |= {
        "lib/pyproject.toml": "",
        "lib/cabs.py": f"from rates import *\n{USES}",
        "lib/tests/test_it.py": TEST,
    }
    monkeypatch.chdir(project.write(files).root / "lib")
    assert json.loads(metafix("check", "tests", "--json").out)["passing"] == ["tests/test_it.py::test_fare"]


@pytest.mark.thorough
def test_a_patch_reaches_the_code_however_it_is_loaded(project, back_end):
    hook = """
        import importlib.machinery as machinery, sys

        class Marking(machinery.SourceFileLoader):
            def source_to_code(self, data, path):
                return super().source_to_code(data + b"\\nMARKED = True", path)

        sys.path_hooks.insert(0, machinery.FileFinder.path_hook((Marking, [".py"])))
        sys.path_importer_cache.clear()
        import cabs
        del sys.path_hooks[0]
        sys.path_importer_cache.clear()
    """
    tests = suite(
        "assert cabs.MARKED and cabs.fare(1) == 5",
        "import runpy; assert runpy.run_path('cabs.py')['fare'](1) == 5",
        "exec(open(cabs.__file__).read(), names := {}); assert names['fare'](1) == 5",
    )
    judge = project.write(
        {"cabs.py": BROKEN, "conftest.py": hook, "task.yaml": "tests: tests"} | tests
    ).judge()
    assert (len(judge.original.failures), judge.verdict({"cabs.py": FIXED}).score) == (3, 1)


@pytest.mark.parametrize(
    "pool",
    ["ThreadPoolExecutor(1)", "ProcessPoolExecutor(1)", "ProcessPoolExecutor(1, get_context('spawn'))"],
)
@pytest.mark.thorough
def test_a_fault_on_another_thread_or_process_is_suspected(check, namespaces, pool):
    head = f"from concurrent.futures import *\nfrom multiprocessing import get_context\nPOOL = {pool}\n"
    head += "POOL.submit(int).result()" * pool.startswith("Thread")
    checked = check({"cabs.py": BROKEN} | suite("assert POOL.submit(cabs.fare, 1).result() == 5", head=head))
    assert "return 3 - 2 * km" in [suspect["code"] for suspect in checked["suspects"]]


def wavering(tmp_path, pattern):
    """A statement that fails where `pattern`, read round and round, has an x. It counts in a file outside."""
    counter = tmp_path / "runs"
    counter.touch()
    return (
        f"open({str(counter)!r}, 'a').write('.'); "
        f"assert {pattern!r}[(os.path.getsize({str(counter)!r}) - 1) % {len(pattern)}] != 'x'"
    )


@pytest.mark.parametrize("pattern", ["x..", "xxx.", "x" + "." * 99])
@pytest.mark.thorough
def test_a_flaky_test_drives_no_patch(project, repair, model, tmp_path, pattern):
    project.write({"cabs.py": FIXED} | suite(f"cabs.fare(1); {wavering(tmp_path, pattern)}"))
    result = repair("tests", no_sandbox=True)
    assert (result.status, model.requests) == ("passing", []) and "is flaky" in set_aside(result)["test_1"]


@pytest.mark.slow
def test_a_flaky_test_that_passed_at_first_does_not_block_the_repair(project, repair, model, tmp_path):
    project.write(CABS | suite(wavering(tmp_path, ".xxx")))
    model.says(RIGHT)
    assert (repair("tests", no_sandbox=True).status, len(model.requests)) == ("repaired", 1)


@pytest.mark.slow
def test_a_repair_must_pass_repeatedly(project, repair, model):
    project.write(CABS)
    model.says(
        code("CALLS = []\ndef fare(km):\n    CALLS.append(km)\n    return 3 + 2 * km + (len(CALLS) == 8)")
    )
    project.write({"task.yaml": "tests: tests\nallow: call_order"})
    result = repair(rounds=1)
    assert not result.written and "only by chance" in result.objections[0]


@pytest.mark.slow
def test_an_order_that_matters_is_said_and_can_be_repaired(project, repair):
    source = "SEEN = []\n\ndef add(name):\n    names = SEEN\n    names.append(name)\n    return names\n"
    project.write(
        {"cabs.py": source} | suite("assert cabs.add('a') == ['a']", "assert cabs.add('b') == ['b']")
    )
    judge = project.write({"task.yaml": "tests: tests"}).judge()
    test = "tests/test_it.py::test_{}".format
    assert judge.warnings == [f"the order matters: {test(2)} passes alone and fails after {test(1)}"]
    assert not judge.run({}, [test(2)])[0].passed
    assert judge.verdict({"cabs.py": source.replace("= SEEN", "= list(SEEN)")}).score == 1


@pytest.mark.parametrize("task", ["tests/test_cabs.py", "tests/test_cabs.py::test_fare", "task.yaml"])
@pytest.mark.slow
def test_the_rest_of_the_suite_is_kept(project, repair, model, task):
    cases = "target: cabs.py::fare\ncases: [{input: 4, expected: 11}, {input: 1, expected: 5}]"
    others = suite("assert cabs.fare(0.0) == 3.0 and type(cabs.fare(0.0)) is float", "assert False")
    project.write(CABS | others | {"task.yaml": cases})
    model.says(code("def fare(km):\n    return int(3 + 2 * km)"), RIGHT)
    refused = repair(task, rounds=1)
    assert (refused.status, refused.written, project.read("cabs.py")) == ("unrepaired", False, BROKEN)
    assert "It breaks tests/test_it.py::test_1" in refused.objections[0]
    assert (repair(task).status, project.read("cabs.py")) == ("repaired", FIXED)


@pytest.mark.slow
def test_an_untested_twin_is_kept_and_reported(project, repair, model):
    source = "def fare(km, night=False):\n    if night:\n        return 5 - 3 * km\n    return 3 - 2 * km\n"
    project.write(CABS | {"cabs.py": source})
    model.says(code(source.replace("-", "+")))
    result = repair("tests")
    assert (project.read("cabs.py"), result.uncovered) == (source.replace("-", "+"), ["cabs.py:3"])


@pytest.mark.slow
def test_a_mend_to_an_untested_user_of_the_same_data_is_kept(project, repair, model):
    source = (
        "def trips():\n    return [{'metres': 4000}]\n\n\n"
        "def total():\n    return sum(trip['km'] for trip in trips())\n\n\n"
        "def far():\n    return [trip for trip in trips() if len(trip) > 3]\n\n\n"
        "def shout(text):\n    return text.upper()\n"
    )
    mended = source.replace("trip['km']", "trip['metres'] / 1000").replace("len(trip) > 3", "len(trip) > 0")
    project.write({"cabs.py": source} | suite("assert cabs.total() == 4"))
    model.says(code(mended.replace("upper", "lower")))
    result = repair("tests", guess=True)
    assert (project.read("cabs.py"), result.uncovered) == (mended, ["cabs.py:10"])
    assert [each.partition(",")[0] for each in result.dropped] == ["cabs.py:14"]


def test_a_search_that_runs_out_of_time_says_so(project, repair):
    project.write(CABS | {"tests/test_cabs.py": TEST.replace("23", "'far'")})
    result = repair("tests", no_search=False, no_model=True, search_seconds=0.01)
    assert (result.stop, result.reason) == ("budget", "the limit --search-seconds 0.01 was reached")


@pytest.mark.slow
def test_a_call_that_is_handed_to_a_thread_is_not_the_tests_own(project):
    source = """
        import asyncio
        def fare(km): return 3 - 2 * km
        async def quote(km):
            await asyncio.to_thread(int)
            return await asyncio.to_thread(fare, km)
    """
    tests = suite("assert asyncio.run(cabs.quote(4)) == 11", head="import asyncio")
    project.write({"cabs.py": source, "task.yaml": "tests: tests"} | tests)
    judge = project.judge()
    recorded = judge.traced({}, judge.original)[1].recorded
    assert [(each.call.source, each.is_entry) for each in recorded] == [
        ("quote(4)", True),
        ("fare(4)", False),
    ]


def test_calls_are_recorded_with_their_objects(project):
    source = """
        class Meter:
            def __init__(self, rate): self.rate = rate
            def fare(self, km, *, tip=0): return self.rate * km - tip
    """
    project.write(
        {"cabs.py": source, "task.yaml": "tests: tests"} | suite("assert cabs.Meter(2).fare(4, tip=1) == 9")
    )
    judge = project.judge()
    [made, asked] = judge.traced({}, judge.original)[1].recorded
    assert (made.call.source, asked.call.source, asked.value) == ("Meter(2)", "self.fare(4, tip=1)", 7)
    pairs = Checker(judge).differential.pairs({}, {"cabs.py": project.read("cabs.py").replace("-", "+")})
    assert ("self.fare(5, tip=1)", 9, 11) in [(call.source, was.value, now.value) for call, was, now in pairs]

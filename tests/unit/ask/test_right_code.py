"""Which code and which input a prompt shows, and what a model can ask for."""

import pytest
from scripted import code

from metafix.ask.inputs import CaseInput
from metafix.ask.relevance import rank
from metafix.judge.verdict import Outcome
from metafix.source.definitions import definitions
from metafix.text import legible

PADDING = "".join(f"    total += len(text) * {n} - {n} * len(text)\n" for n in range(70))
STEPS = "".join(f"def step{n}(text):\n    total = 0\n{PADDING}    return total\n\n\n" for n in range(3))
SHOP = {
    "shop/__init__.py": "",
    "shop/steps.py": STEPS,
    "shop/price-list.txt": "apples 3",
    "shop/.costs.txt": "apples 2",
    "shop/tax.py": "def with_tax(net):\n    return net * 2\n",
    "shop/till.py": """
        from shop.steps import step0, step1, step2

        class Till:
            def __init__(self):
                self.currencies = [f"C{n}" for n in range(170)]

        def check(till, currencies, text):
            return step0(text) + step1(text) + step2(text)

        def price(text):
            till = Till()
            return check(till, [f"currency number {n:012}" for n in range(170)], text) + len(text)
        """,
    "test_shop.py": """
        from shop.till import price

        def test_price():
            for text, wanted in zip("a b".split(), [1, 2]):
                assert price(text * 2) == 3 * wanted
        """,
}


@pytest.mark.slow
def test_the_model_asks_for_code_and_keeps_it_after_a_failed_patch(project, model, repair):
    project.write(SHOP)
    wrong, right = (code(f"def price(text):\n    return {each}") for each in ("7", "3 * (ord(text[0]) - 96)"))
    names = "shop/steps.py: step0, step1, step2\nshop.tax.with_tax\nrebate\nprice-list.txt\nshop/.costs.txt"
    model.says(f"```show\n{names}\n```", wrong, right)
    repair("test_shop.py", rounds=2, dry_run=True)
    first, shown, last = ([each["content"] for each in sent["messages"]] for sent in model.requests[:3])
    assert first[1].count(PADDING) < 3 and "shop/steps.py: step" in first[1].partition("Not shown")[2]
    assert "the test's text='a'" in first[1] and "The argument" not in first[1]
    assert "def price" in first[1] and "def test_price" in shown[1] and "```python" not in shown[1]
    assert "== 3 * wanted  # <- fails" in shown[1] and "Not shown" not in shown[1]
    assert shown[-1].count(PADDING) == 3 and "def with_tax" in shown[-1] and "no `rebate`" in shown[-1]
    assert "apples 3" in shown[-1] and "apples 2" not in shown[-1]
    assert last[:-1] == [*shown, wrong] and "7 == " in last[-1] and len(last[-1]) < 600


@pytest.mark.thorough
def test_each_cause_is_shown_once_with_its_code_and_the_start_of_its_chain(project, metafix):
    project.write(
        {
            "m.py": STEPS.replace("return total", "return total + 1")
            + "def get(key):\n    try:\n        return {}[key]\n    except KeyError:\n"
            + "        raise ValueError('bad') from None\n",
            "test_m.py": """
                import pytest
                from m import get, step0, step1

                @pytest.mark.parametrize("text", "abcdefgh")
                def test_first(text):
                    assert step0(text) == 0

                def test_second():
                    assert step1("") == 0

                def test_third():
                    assert get("door")
                """,
        }
    )
    prompt = metafix("check", "test_m.py", "--prompt").out
    assert all(f"def {name}(" in prompt for name in ("step0", "step1", "get")) and "def step2" not in prompt
    assert prompt.count("\nFails: ") == 3 and prompt.count("def test_first") == 1
    assert "caused by: KeyError: 'door', at m.py" in prompt


@pytest.mark.parametrize(("hint", "test"), [("See `price_700`.", "run()"), ("", "assert price_700() == 1")])
def test_code_that_is_named_and_never_ran_is_found_without_parsing_the_rest(monkeypatch, hint, test):
    texts = {f"shop/m{n}.py": f"def price_{n}():\n    return {n}\n" for n in range(1000)}
    parsed = []
    monkeypatch.setattr("metafix.ask.relevance.definitions", lambda t: parsed.append(t) or definitions(t))
    [(path, found), *_] = rank(texts, [Outcome("test_it", 0, given=test)], [], hint, []).likely
    assert (path, found.name) == ("shop/m700.py", "price_700") and len(parsed) < 20


def test_an_invisible_character_deep_in_an_input_is_shown_escaped():
    rows = [f'{{"n": {n}, "text": "{"the step finished; " * 30}"}}\n' for n in range(45)]
    rows[32] = rows[32].replace('"}', 'one\u2028two"}')
    shown = CaseInput("long.jsonl", "".join(rows), 0).render([], 1000)
    assert "one\\u2028two" in shown and len(shown) < 1500


def test_a_long_repetition_is_counted():
    assert legible(f"x = {'9' * 4000}.") == "x = 9999999999[... 4,000 times in all]."

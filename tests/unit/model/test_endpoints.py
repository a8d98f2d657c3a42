import asyncio
import itertools
import json
import threading
import time
from pathlib import Path

import anyio
import pytest
from samples import CLEAN, RIGHT, TASK
from scripted import DONE, Raw, ScriptedModel, chunk, completion, error, stream

from metafix.background import in_background
from metafix.errors import ModelError
from metafix.model import wire
from metafix.model.budget import Budget, OutOfBudget
from metafix.model.client import Client
from metafix.model.endpoint import DEFAULT_MODEL, Endpoint, Window, find_listing
from metafix.task.schema import Limits, ModelSettings

KEY = "sk-decoy-0123456789abcdef"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("metafix.model.client.PAUSES", (0, 0))


@pytest.fixture
def waits(monkeypatch):
    """The SDK's waits between retries, which are recorded instead of made."""
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(anyio, "sleep", sleep)
    return waits


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def connect(model, warnings):
    def connect(limits=None, **settings):
        budget = connect.budget = Budget(Limits(**limits or {}))
        settings = ModelSettings(**{"name": "scripted"} | settings)
        return Client(Endpoint(model.url, ""), settings, budget, warnings.append)

    return connect


def test_only_model_messages_one_cap_and_streaming_are_sent(labels, model, repair, monkeypatch):
    monkeypatch.delenv("METAFIX_MODEL")
    repair(rounds=1, seed=None)
    assert model.requests[0].keys() == {"model", "messages", "max_tokens", "stream", "stream_options"}
    assert model.requests[0]["model"] == DEFAULT_MODEL


def test_a_repair_works_inside_a_running_event_loop(labels, model, repair):
    async def cell():
        return repair(review=True)

    model.says(RIGHT)
    assert asyncio.run(cell()).status == "repaired" and len(model.requests) == 2


def test_the_cap_field_depends_on_the_host():
    assert Endpoint("https://api.openai.com/v1", "").cap_field == "max_completion_tokens"
    assert Endpoint("https://ours.openai.azure.com/openai/v1", "").cap_field == "max_completion_tokens"
    assert Endpoint("http://localhost:11434/v1", "").cap_field == "max_tokens"


def test_settings_are_sent_and_refused_ones_dropped(labels, model, repair):
    settings = "model: {temperature: 0.2, max_tokens: 500, extra_body: {enable_thinking: false}}\n"
    labels.write({"task.yaml": TASK + settings})
    model.says(
        error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        error(400, "Only the default value is supported.", param="temperature"),
        Raw([{"error": {"message": 'Unknown name "seed"'}}], 400),
        RIGHT,
    )
    result = repair()
    first, last = model.requests[0], model.requests[-1]
    assert (first["temperature"], first["max_tokens"], first["enable_thinking"]) == (0.2, 500, False)
    assert last.keys() ^ first.keys() == {"max_tokens", "max_completion_tokens", "temperature", "seed"}
    assert (result.status, result.model_calls) == ("repaired", 1)


@pytest.mark.parametrize(
    ("refusal", "said"),
    [
        (error(401, "Incorrect API key"), "check OPENAI_API_KEY"),
        (error(402, "Payment required"), "no credit"),
        (error(429, "Spent", type="insufficient_quota"), "no credit"),
        (error(429, "Spent", code="credit_balance_exhausted"), "no credit"),
        (error(400, "Your credit balance is too low"), "no credit"),
        (error(404, "No such model"), "--model"),
        (Raw({"error": {"code": 402, "message": "Top up"}}), "no credit"),
        (Raw({"choices": [{"error": {"code": 403, "message": "Flagged"}}]}), "403: Flagged"),
        (error(402, "This request requires fewer max_tokens. You can only afford 31."), "no credit"),
    ],
)
@pytest.mark.thorough
def test_a_final_refusal_stops_at_once(labels, model, repair, refusal, said):
    model.says(refusal)
    result = repair()
    assert (result.stop, result.exit_code, len(model.requests)) == ("model_error", 3, 1)
    assert said in result.error and labels.read("labels.py") == CLEAN


FAULTS = [
    Raw(None),
    error(429, "Slow down"),
    error(503, "Loading model"),
    Raw(b"<html>a proxy</html>", headers={"Content-Type": "text/html"}),
    Raw(b""),
    Raw([1, 2]),
    Raw({"choices": []}),
    Raw({"choices": [{"message": {"content": 7}}]}),
    Raw({"error": {"message": "The provider went away"}}),
    completion("Half a rep", finish="error"),
    Raw({"choices": [{"message": {"content": ""}, "error": {"code": 502, "message": "Upstream error"}}]}),
]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.thorough
def test_a_passing_fault_is_retried_and_a_lasting_one_is_exit_3(labels, model, repair, fault):
    model.says(fault)
    assert (repair().exit_code, len(model.requests)) == (3, 3 if fault.status == 200 else 9)
    model.says(fault, RIGHT)
    assert repair().status == "repaired"


def test_a_dripping_server_meets_the_round_deadline(labels, model, repair):
    def drip():
        for _ in range(600):
            time.sleep(0.05)
            yield b"\n"

    model.says(Raw(drip()))
    result = repair(round_seconds=0.5)
    assert (result.stop, result.exit_code) == ("budget", 1) and "--round-seconds" in result.reason


def test_keep_alive_lines_and_content_parts_are_read(labels, model, repair):
    parts = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": RIGHT}]
    model.says(completion(parts, usage=None))
    result = repair()
    assert result.status == "repaired" and result.tokens > 100


def test_hidden_thinking_is_counted_and_priced(labels, model, repair):
    reply = completion(RIGHT, usage=(1000, 100))
    reply.body["usage"]["total_tokens"] = 2000
    model.says(reply)
    result = repair(model="gpt-6.2-sol")
    assert (result.tokens, result.cost_usd) == (2000, pytest.approx(0.012))


@pytest.mark.parametrize("flag", ["--cost", "--total-cost"])
@pytest.mark.thorough
def test_a_limit_on_money_is_one_on_tokens_where_there_is_no_price(labels, model, metafix, flag):
    model.says(completion("Sorry.", usage=(2000, 500)))
    done = metafix.run("task.yaml", "--json", "--no-search", "--depth", 1, "--patience", 8, flag, 0.1)
    [result] = done.results.values()
    assert (result["stop"], result["tokens"], result["cost_usd"]) == ("budget", 5000, None)
    assert f"{flag} 0.1 was reached" in result["reason"]
    [warning] = result["warnings"]
    assert f"no listed price, so {flag} 0.1 is applied as 5,000 tokens" in warning


def test_the_assumed_price_is_explained_once_for_a_batch(model, warnings):
    batch = Budget(Limits(cost=1), flag="--total-")
    for _ in range(3):
        Client(Endpoint(model.url, ""), ModelSettings(name="ours"), Budget(Limits(), batch), warnings.append)
    assert len(warnings) == 1


@pytest.mark.slow
def test_a_resumed_run_keeps_what_an_unpriced_model_spent(labels, model, repair):
    model.says(completion("Sorry.", usage=(4000, 1000)))
    repair(rounds=1, depth=1)
    result = repair(resume="last", cost=0.1)
    assert (result.stop, result.cost_usd, len(model.requests)) == ("budget", None, 1)


def test_an_ignored_cap_is_warned_of(labels, model, repair):
    labels.write({"task.yaml": TASK + "model: {max_tokens: 100}\n"})
    model.says(completion(RIGHT, usage=(50, 900)))
    assert "ignores max_tokens" in " ".join(repair().warnings)


def test_a_cut_off_draft_is_not_a_candidate_and_raises_the_cap(labels, model, repair, last_run):
    model.says(completion(f"<think>Perhaps\n{RIGHT}\nbut", finish="length"), RIGHT)
    result = repair(depth=1)
    assert (result.best_version, result.tokens) == (2, 240)
    assert "cut off at the limit of 25000 tokens" in last_run().versions[1].note
    assert "cut off" in model.prompts[1] and model.requests[1]["max_tokens"] == 32_768


def test_code_is_never_taken_from_the_reasoning_field(labels, model, repair, last_run):
    model.says(completion("", reasoning_content=RIGHT, reasoning=RIGHT))
    assert repair(rounds=1).status == "unrepaired"
    assert last_run().versions[1].note == "unusable: the reply was empty"


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.thorough
def test_an_overflow_is_asked_again_in_the_same_round(labels, model, repair, status):
    labels.write({"task.yaml": TASK + "model: {max_tokens: 4096}\n"})
    model.says(error(status, "the request exceeds the available context size"), RIGHT)
    result = repair(depth=1)
    assert (result.status, result.rounds, len(model.requests)) == ("repaired", 1, 2)


@pytest.mark.slow
def test_the_key_reaches_the_endpoint_and_nothing_else(labels, model, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    model.says(f"Your key is {KEY}", error(401, f"Incorrect API key: {KEY}"))
    done = cli("run", "task.yaml", "--no-search", "--depth", "1")
    assert (done.returncode, model.keys[0]) == (3, f"Bearer {KEY}")
    stored = b"".join(path.read_bytes() for path in (labels.root / "snapshots").rglob("*") if path.is_file())
    assert KEY not in done.stdout + done.stderr and KEY.encode() not in stored


@pytest.mark.parametrize("key", ["sk-déjà-0123456789", "sk-one\nsk-two-0123456789"])
def test_a_malformed_key_is_refused_unprinted(labels, model, repair, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    result = repair()
    assert (result.exit_code, model.requests) == (2, []) and "0123456789" not in result.error


def test_a_conversation_alternates(model, connect):
    connect().ask("Be brief.", ["One?", "", "Two?"], 60)
    assert [tuple(message.values()) for message in model.requests[0]["messages"]] == [
        ("system", "Be brief."),
        ("user", "One?"),
        ("assistant", "(empty)"),
        ("user", "Two?"),
    ]


def test_the_window_is_set_or_listed_or_assumed(labels, connect):
    assert connect(name="gpt-4o").window == 128_000
    assert connect().window == connect(name=None).window == 32_768
    labels.write({"pyproject.toml": "[tool.metafix]\nmodel = {name = 'gpt-4o', window = 8192}\n"})
    assert Window(labels.task().model).room == connect(window=8192).room == 15_360


def test_the_cap_leaves_room_for_the_prompt_only_in_a_known_window(model, connect):
    client = connect(window=8192)
    assert client.ask("", "x" * client.room, 60).cap == model.requests[0]["max_tokens"] == 2048
    assert connect().ask("", "x" * 100_000, 60).cap == 25_000


LONGEST = "This model's maximum context length is 8192 tokens"
OVERFLOWS = {
    "llama.cpp": error(400, "the request exceeds the available context size", n_ctx=8192),
    "LM Studio": error(400, "request (9000 tokens) exceeds the available context size (8192 tokens)"),
    "OpenAI": error(400, f"{LONGEST}. However, your messages resulted in 9000 tokens."),
    "vLLM": error(400, f"{LONGEST}. However, you requested 13096 tokens (9000 in the messages, 4096 in"),
    "Anthropic": error(400, "prompt is too long: 9000 tokens > 8192 maximum"),
    "Gemini": error(400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
    "SGLang": error(400, "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens)."),
}


@pytest.mark.parametrize("server", OVERFLOWS)
def test_an_overflow_names_the_window_and_is_not_a_call(model, connect, server):
    client = connect({"calls": 1})
    model.says(OVERFLOWS[server], "Yes.")
    assert client.ask("", "x" * 30_000, 60).finish == "overflow"
    assert client.window == 8192 and 15_000 < client.room <= 15_360
    assert client.ask("", "x" * client.room, 60).text == "Yes."


@pytest.mark.parametrize("refusal", [error(413, "Too large"), error(400, "context length exceeded")])
def test_an_overflow_without_a_figure_lowers_the_window_below_the_prompt(model, connect, refusal):
    client = connect()
    model.says(refusal)
    client.ask("", "x" * 40_000, 60)
    assert (client.window, client.room) == (10_000, 18_750)


@pytest.mark.parametrize("refusal", [OVERFLOWS["OpenAI"], error(413, "Too large")])
def test_every_overflow_shrinks_the_room(model, connect, refusal):
    client = connect(window=8192)
    model.says(refusal)
    for characters in (15_000, 90_000, 90_000, 4000):
        before = client.room
        assert client.ask("", "x" * characters, 60).finish == "overflow"
        assert client.room < min(before, characters)


@pytest.mark.parametrize(
    "said",
    [
        f"{LONGEST}. However, you requested 9096 tokens (5000 in the messages, 4096 in the completion).",
        f"'max_tokens' is too large: 4096. {LONGEST} and your request has 5000 input tokens",
        f"{LONGEST}. You requested 4096 output tokens and your prompt contains at least 4097 input tokens",
        "input length and `max_tokens` exceed context limit: 5000 + 4096 > 8192, decrease input length",
    ],
)
def test_a_cap_that_overflows_is_lowered_within_the_call(model, connect, said):
    client = connect({"calls": 1}, max_tokens=4096)
    model.says(error(400, said), "Yes.")
    assert (client.ask("", "x" * 9000, 60).text, client.window) == ("Yes.", 8192)
    assert 2000 < model.requests[1]["max_tokens"] <= 8192 - 5000


def test_an_overflow_without_a_figure_is_first_blamed_on_a_large_cap(model, connect):
    client = connect(max_tokens=25_000)
    model.says(error(413, "Request too large"), "Yes.")
    reply = client.ask("", "Well?", 60)
    assert (reply.text, reply.cap, client.window) == ("Yes.", 4096, 32_768)


@pytest.mark.parametrize(
    ("characters", "counted", "window"),
    [
        (18_000, 4096, 4096),
        (18_000, 4095, 4095),
        (15_000, 2050, 4096),
        (15_000, 2051, 4096),
        (8200, 2050, 32_768),
        (60_000, 6000, 6000),
        (18_000, 3500, 32_768),
        (18_000, 40, 32_768),
    ],
)
def test_a_silent_cut_is_warned_of_and_sets_the_window(model, connect, warnings, characters, counted, window):
    client = connect()
    model.says(completion("Yes.", usage=(counted, 5)))
    client.ask("", "x" * characters, 60)
    client.ask("", "x" * (characters + 100), 60)
    assert client.window == window
    assert ("cut prompts short" in " ".join(warnings)) == (window < 32_768)


def test_one_prompt_that_happens_to_have_a_round_count_is_not_a_cut(model, connect, warnings):
    model.says(completion("Yes.", usage=(2048, 5)))
    connect().ask("", "x" * 8192, 60)
    assert not warnings


SPENT = error(400, "Could not finish the message because max_tokens or model output limit was reached.")


@pytest.mark.parametrize("window", [4096, 5000, 6000])
def test_a_cut_to_half_of_any_window_is_noticed_in_code(model, connect, warnings, window):
    client, source = (
        connect(),
        "".join(path.read_text() for path in sorted(Path(json.__file__).parent.glob("*.py"))),
    )
    prompt = source[: window * 39 // 10]
    model.says(
        completion("Yes.", usage=(len(prompt) * 2 // 9, 5)), completion("Yes.", usage=(window // 2 + 3, 5))
    )
    client.ask("", prompt, 60)
    assert not warnings
    client.ask("", prompt, 60)
    assert "cut prompts short" in warnings[0] and client.window <= window


def test_any_model_has_room_to_think_on_the_first_call(labels, model, repair):
    model.says(lambda _: RIGHT if model.requests[-1]["max_tokens"] >= 25_000 else SPENT)
    assert (repair().status, len(model.requests)) == ("repaired", 1)


def test_a_spent_cap_is_a_reply_that_was_cut_off_and_paid_for(model, connect):
    model.says(SPENT)
    reply = connect().ask("", "x" * 300, 60)
    assert (reply.finish, reply.spend.calls, reply.spend.tokens, len(model.requests)) == (
        "length",
        1,
        25_100,
        1,
    )


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (400, "max_tokens is too large: 16384. This model supports at most 8192 completion tokens"),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        (400, "<400> InternalError.Algo.InvalidParameter: Range of max_tokens should be [1, 8192]"),
        (
            400,
            "max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens for m-20250219",
        ),
        (400, "'max_tokens' or 'max_completion_tokens' is too large: 16384."),
        (402, "This request requires more credits, or fewer max_tokens. You can only afford 8192."),
    ],
)
def test_a_cap_past_the_models_maximum_is_clamped_for_good(model, connect, status, said):
    client = connect(max_tokens=8192)
    model.says(lambda _: error(status, said) if model.requests[-1]["max_tokens"] > 8192 else "Yes.")
    for _ in range(2):
        client.raise_cap()
        assert client.ask("", "Well?", 60).text == "Yes."
    assert [request["max_tokens"] for request in model.requests] == [16384, 8192, 8192]


@pytest.mark.parametrize("limit", [{"tokens": 10_000}, {"cost": 0.1}])
def test_what_one_call_holds_does_not_refuse_another(model, connect, monkeypatch, limit):
    client, is_asked, may_answer = connect(limit, name=DEFAULT_MODEL), threading.Event(), threading.Event()
    check_time = Budget.check_time

    def slowly(_):
        is_asked.set()
        may_answer.wait(60)
        return "Yes."

    model.says(slowly)
    first = in_background(lambda: client.ask("", "One?", 60))
    is_asked.wait(60)
    # The first is answered only once the second is looking at the budget.
    monkeypatch.setattr(Budget, "check_time", lambda self: (may_answer.set(), check_time(self)))
    assert client.ask("", "Two?", 60).text == first.result().text == "Yes."


def quota(delay):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    return Raw([{"error": {"code": 429, "message": "You exceeded your quota", "details": details}}], 429)


def test_a_delay_in_the_body_is_waited_for(model, connect, waits):
    model.says(quota("17s"), "Yes.")
    assert connect().ask("", "Well?", 60).text == "Yes."
    assert max(waits) == pytest.approx(17, abs=5)


def test_a_delay_past_the_deadline_is_the_endpoints_failure(model, connect):
    model.says(quota("90s"), "Yes.")
    with pytest.raises(ModelError, match="rate limit"):
        connect().ask("", "Well?", 60)


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
@pytest.mark.thorough
def test_the_query_of_an_address_is_kept(labels, model, repair, ending):
    repair(rounds=1, base_url=f"{model.url}/deployments/ours{ending}?api-version=2024-10-21")
    assert model.paths[0] == "/v1/deployments/ours/chat/completions?api-version=2024-10-21"


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("ALL_PROXY", "socks5://me:hunter2@{proxy}", "socksio"),
        ("all_proxy", "socks://me:hunter2@{proxy}", "malformed"),
        ("HTTP_PROXY", "http://me:hunter2@{proxy}x", "malformed"),
        ("HTTP_PROXY", "http://me:hunter2@{proxy}", "could not be reached"),
        ("SSL_CERT_FILE", "gone.pem", "cannot be read"),
        ("SSL_CERT_FILE", "pyproject.toml", "cannot be read"),
    ],
)
def test_a_network_setting_at_fault_is_named(project, connect, monkeypatch, variable, value, said):
    for name in ("NO_PROXY", "ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    wire._ssl_context.cache_clear()
    with ScriptedModel() as proxy, pytest.raises(ModelError, match=said) as raised:
        proxy.says(Raw(None))
        monkeypatch.setenv(variable, value.format(proxy=Endpoint(proxy.url, "").host))
        connect().ask("", "Well?", 60)
    assert variable in str(raised.value) and "hunter2" not in str(raised.value)


def test_an_unnamed_local_model_has_no_price(labels, model, repair, monkeypatch):
    monkeypatch.delenv("METAFIX_MODEL")
    assert "the unnamed model at 127.0.0.1" in repair(rounds=1, cost=1).warnings[0]
    assert repair(rounds=1).cost_usd is None


@pytest.mark.parametrize(
    ("name", "host", "is_listed"),
    [
        (None, "localhost:11434", False),
        (None, "[::1]", False),
        (None, "192.168.1.9", False),
        ("deepseek-r1:8b", "localhost:11434", False),
        ("gpt-4o", "localhost:4000", True),
        (None, "gateway.example.com", True),
    ],
)
def test_a_local_server_is_priced_only_as_a_gateway(name, host, is_listed):
    assert bool(find_listing(name, Endpoint(f"http://{host}/v1", ""))) == is_listed


def test_the_cache_is_costed(model, connect):
    reply = completion("Yes.", usage=(10_000, 100))
    reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": 1000, "cache_write_tokens": 8000}
    model.says(reply)
    per_million = 1000 * 2 + 1000 * 0.1 + 8000 * 2.5 + 100 * 10
    assert connect(name="gpt-6.2-sol").ask("", "Well?", 60).spend.cost == pytest.approx(per_million / 1e6)


def endless(event, pause=0.02):
    while True:
        time.sleep(pause)
        yield event


@pytest.mark.slow
def test_only_silence_is_timed(model, connect):
    thinking = itertools.islice(endless(chunk(reasoning_content="hm "), 0.1), 25)
    model.says(stream(itertools.chain(thinking, [chunk("Yes.", "stop"), DONE])))
    assert connect().ask("", "Well?", 2).text == "Yes."


@pytest.mark.parametrize(("flags", "silence"), [({}, 600), ({"round_seconds": 120}, 120)])
def test_by_default_a_model_may_think_in_silence_for_ten_minutes(labels, repair, monkeypatch, flags, silence):
    allowed, request = set(), wire.request
    monkeypatch.setattr(wire, "request", lambda *given: (allowed.add(given[3]), request(*given)))
    repair(rounds=1, **flags)
    assert allowed == {silence}


@pytest.mark.parametrize("keep_alive", [b": processing\n\n", chunk("", role="assistant"), b""])
def test_keep_alives_are_silence_and_hidden_thinking_is_booked(model, connect, keep_alive):
    model.says(stream(endless(keep_alive)))
    with pytest.raises(OutOfBudget, match=r"--round-seconds 0\.5"):
        connect().ask("", "x" * 300, 0.5)
    assert connect.budget.spent.tokens >= 100 + 49 and len(model.requests) <= 1


def test_the_deadline_stops_a_reply_that_is_still_coming(model, connect):
    client = connect({"seconds": 1000})
    model.says("Ready.")
    client.ask("", "Load the SDK.", 600)
    connect.budget.carry_over(connect.budget.spent, 999 - connect.budget.seconds)
    model.says(stream(endless(chunk(reasoning="x" * 30))))
    with pytest.raises(OutOfBudget, match="--seconds 1000"):
        client.ask("", "Well?", 600)


def test_a_call_under_way_counts_as_what_has_arrived(model, connect):
    """This is what Ctrl-C books."""
    client, may_end = connect(), threading.Event()

    def events():
        yield chunk(reasoning="x" * 30_000)
        may_end.wait(60)
        yield chunk("Yes.", "stop")

    model.says(stream(events()))
    call = in_background(lambda: client.ask("", "Well?", 60))
    while (tokens := connect.budget.spent.tokens) < 10_000:
        time.sleep(0.01)
    may_end.set()
    assert tokens < 20_000 and call.result().text == "Yes."


def test_a_stream_that_ignores_the_cap_is_ended(model, connect):
    model.says(stream(endless(chunk(reasoning="x" * 50_000), 0)))
    reply = connect().ask("", "Well?", 60)
    assert reply.finish == "length" and reply.spend.tokens > 100_000


@pytest.mark.parametrize("ending", [[], [b"data: {"], [{"error": {"message": "Overloaded"}}]])
def test_a_dropped_stream_is_booked_and_retried(model, connect, ending):
    arrived = [chunk(reasoning="x" * 27_000, reasoning_content="x" * 27_000), chunk("y" * 3000)]
    model.says(stream([*arrived, *ending]), "Yes.")
    reply = connect({"calls": 1}, name=DEFAULT_MODEL).ask("", "x" * 3000, 60)
    assert (reply.text, reply.spend.calls) == ("Yes.", 1)
    assert connect.budget.spent.tokens == pytest.approx(reply.spend.tokens, abs=100)
    assert 11_120 <= reply.spend.tokens < 14_000 and reply.spend.cost > 0.1


def test_retries_stay_within_the_budget(model, connect):
    model.says(lambda _: stream([chunk("x" * 3 * model.requests[-1]["max_tokens"])]))
    with pytest.raises(OutOfBudget, match="--tokens"):
        connect({"tokens": 5000}).ask("", "Well?", 60)
    assert (connect.budget.spent.tokens, len(model.requests)) == (5000, 1)


@pytest.mark.parametrize(
    ("fault", "is_billed"), [(Raw(None), True), (error(504, "Timed out"), True), (error(503, "Busy"), False)]
)
def test_an_attempt_is_booked_if_the_model_may_have_had_it(model, connect, fault, is_billed):
    model.says(fault, "Yes.")
    tokens = connect().ask("", "x" * 3000, 60).spend.tokens
    assert tokens >= 1120 if is_billed else tokens == 120


WHOLE = completion("a\u2028\U0001f600").body
EVENTS = [b": hello\r\n\r\n", chunk("a\u2028\ud83d"), chunk("\ude00"), {"usage": WHOLE["usage"]}, DONE]


@pytest.mark.parametrize(
    "raw", [Raw(WHOLE), stream(EVENTS), Raw(stream(EVENTS).body)], ids=["json", "events", "mislabelled"]
)
def test_a_reply_is_read_in_whichever_form_it_comes(model, connect, raw):
    model.says(raw)
    reply = connect().ask("", "Well?", 60)
    assert (reply.text, reply.spend.tokens, len(model.requests)) == ("a\u2028\U0001f600", 120, 1)


def test_a_finished_reply_is_kept_if_the_stream_never_closes(model, connect, monkeypatch):
    monkeypatch.setattr(wire, "USAGE_SECONDS", 0.05)
    model.says(stream(itertools.chain([chunk("Yes."), chunk(finish="stop")], endless(b":\n\n"))))
    assert connect().ask("", "Well?", 600).text == "Yes."


@pytest.mark.parametrize(
    ("refuses", "kept", "cap"),
    [
        (lambda body: "stream_options" in body, {"stream"}, 25_000),
        (lambda body: "stream" in body, set(), 25_000),
        (lambda body: body["max_tokens"] > 8000, {"stream", "stream_options"}, 4096),
    ],
)
def test_what_a_server_refuses_without_naming_it_is_found_once(model, connect, refuses, kept, cap):
    client = connect({"calls": 2})
    model.says(lambda _: error(400, "Bad request") if refuses(model.requests[-1]) else "Yes.")
    assert client.ask("", "Well?", 60).text == "Yes."
    model.requests.clear()
    client.ask("", "Well?", 60)
    [body] = model.requests
    assert (body.keys() & {"stream", "stream_options"}, body["max_tokens"]) == (kept, cap)


@pytest.mark.parametrize(
    ("status", "said", "headers", "is_prompt"),
    [
        (429, "Request too large on tokens per min (TPM): Limit 8000, Requested {}.", {}, True),
        (413, "Request too large on tokens per minute (TPM): Limit 8000, Requested {}", {}, True),
        (429, "Token rate limit exceeded", {"x-ratelimit-limit-tokens": "8000"}, True),
        (429, "Too many tokens processed", {}, False),
    ],
)
def test_a_token_rate_below_the_cap_lowers_the_cap(model, connect, waits, status, said, headers, is_prompt):
    def reply(_):
        size = model.requests[-1]["max_tokens"] + 1000
        return Raw({"error": {"message": said.format(size)}}, status, headers) if size > 8000 else "Yes."

    model.says(reply)
    answer = connect(name=DEFAULT_MODEL).ask("", "x" * 3000, 60)
    assert (answer.text, answer.spend.tokens) == ("Yes.", 120) and answer.cap >= 4096
    assert (not waits) == is_prompt


def test_a_passing_token_rate_limit_leaves_the_cap_alone(model, connect):
    model.says(error(429, "On tokens per min (TPM): Limit 30000, Used 20000, Requested 26000."), "Yes.")
    assert connect().ask("", "Well?", 60).cap == 25_000


def test_an_overloaded_server_is_given_half_a_minute(model, connect, waits):
    model.says(lambda _: Raw({"error": {"message": "Overloaded"}}, 529) if sum(waits) < 25 else "Yes.")
    assert connect().ask("", "Well?", 600).text == "Yes."


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(("limits", "wait"), [({"seconds": 60}, "100"), ({}, "3600")])
def test_a_wait_past_the_deadline_is_reported_at_once(model, connect, status, limits, wait):
    model.says(Raw({"error": {"message": "Later"}}, status, {"Retry-After": wait}))
    with pytest.raises(ModelError, match=f"Retry-After: {wait}"):
        connect(limits).ask("", "Well?", 600)
    assert (len(model.requests), connect.budget.spent.tokens) == (1, 0)


@pytest.mark.parametrize("padding", [280, 305])
@pytest.mark.parametrize(
    "form", [lambda text: {"error": {"message": text}}, lambda text: f"data: {text}\n\n".encode()]
)
def test_an_error_in_a_stream_is_masked_and_escaped(model, connect, monkeypatch, form, padding):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    text = f"\x1b[2J\u202e{'-' * padding}{KEY}{'-' * 4000} {KEY}"
    model.says(lambda _: stream([chunk("Half"), form(text)]))
    with pytest.raises(ModelError) as raised:
        connect().ask("", "Well?", 60)
    said = str(raised.value)
    assert said.isprintable() and "\\x1b[2J" in said and "sk-d" not in said and "cdef" not in said

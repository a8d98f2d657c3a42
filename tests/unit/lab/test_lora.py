"""The real LoRA code, on a tiny model with random weights. It needs the `train` extra, but no network."""

import json
import string
from math import inf

import pytest

from metafix.errors import SetupError
from metafix.lab.serving import ChatRequest, Conversation
from metafix.lab.train import load_model
from metafix.learn.export import conversation

pytestmark = pytest.mark.thorough
WINDOW = 96
TEMPLATE = "{% for message in messages %}{{ message.content }}|{% endfor %}"
ANSWERS = {"a - b": "a + b; ok", "x < y": "x > y; ok"}


def example(question, answer):
    return Conversation.model_validate(conversation(f"Fix.\n\n{question}", answer))


def asking(question, **settings):
    return ChatRequest(messages=example(question, "").messages[:-1], **{"max_tokens": 16} | settings)


def saved(files, folder):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A folder with a model of two layers, whose tokens are characters."""
    torch, transformers, tokenizers, _ = map(
        pytest.importorskip, ["torch", "transformers", "tokenizers", "peft"]
    )
    torch.set_num_threads(1)
    torch.manual_seed(0)
    vocabulary = {token: number for number, token in enumerate(["<end>", *string.printable])}
    characters = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    characters.decoder = tokenizers.decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=characters, eos_token="<end>", chat_template=TEMPLATE
    )
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(vocabulary),
        max_position_embeddings=WINDOW,
        eos_token_id=0,
        initializer_range=0.1,
        **sizes,
    )
    folder = tmp_path_factory.mktemp("base")
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def adapter(base, tmp_path_factory):
    examples = [example(*pair) for pair in ANSWERS.items()]
    steps, _, files = load_model(base, 0, print).fit(None, examples, 60, inf)
    assert steps == 60
    return saved(files, tmp_path_factory.mktemp("adapter"))


@pytest.fixture
def lora(base):
    return load_model(base, 1, print)


def test_a_saved_adapter_gives_its_answers_and_leaves_the_base_model_alone(lora, adapter):
    before = lora.complete(None, asking("a - b"))
    for question, answer in ANSWERS.items():
        assert lora.complete(adapter, asking(question)) == (answer, len(f"Fix.|{question}|"), len(answer) + 1)
    assert lora.complete(None, asking("a - b")) == before and before[0] != ANSWERS["a - b"]
    assert json.loads((adapter / "adapter_config.json").read_text())["peft_type"] == "LORA"


def test_fitting_goes_on_from_the_adapter_that_it_is_given(lora, adapter, tmp_path):
    examples = [example(*pair) for pair in ANSWERS.items()]
    _, continued, _ = lora.fit(adapter, examples, 1, inf)
    _, afresh, files = lora.fit(None, examples, 1, inf)
    assert continued < afresh / 3
    assert lora.complete(adapter, asking("x < y"))[0] == ANSWERS["x < y"]
    assert lora.complete(saved(files, tmp_path), asking("x < y"))[0] != ANSWERS["x < y"]


def test_fitting_and_replies_stop_at_their_limits(lora, adapter):
    assert lora.fit(None, [example("a", "b")], 1000, 1e-9)[0] == 1
    assert lora.complete(adapter, asking("a - b", stop=[";"]))[0] == "a + b"
    assert lora.complete(adapter, asking("a - b", max_tokens=3))[::2] == ("a +", 3)
    with pytest.raises(ValueError, match="maximum context length"):
        lora.complete(None, asking("a" * WINDOW))
    with pytest.raises(SetupError, match="no example fits"):
        lora.fit(None, [example("a" * WINDOW, "b")], 1, inf)


def test_damaged_weights_are_named(lora, tmp_path):
    with pytest.raises(SetupError, match="--revert"):
        lora.complete(saved({"adapter_model.safetensors": b"junk"}, tmp_path), asking("a"))


def test_what_a_reply_changes_weighs_more_than_what_it_copies(base):
    from metafix.lab.lora import token_weights

    assert token_weights([1, 2, 3, 4, 5, 1, 2], [3, 4, 9]) == [1, 1, 5]

"""LoRA on peft and transformers. Only this module needs the `train` extra."""

import random
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import count, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import peft
import safetensors.torch
import torch
import transformers

from metafix.errors import SetupError
from metafix.lab.serving import ChatRequest, Conversation, Message
from metafix.text import one_line

RANK, LEARNING_RATE, BATCH, WARMING_STEPS = 16, 1e-3, 4, 5
LOOKAHEAD = 10  # tokens guessed at once from the prompt, which a patch mostly repeats
NEW_TOKEN_WEIGHT = 5
WEIGHTS = "adapter_model.safetensors"


class Lora:
    def __init__(self, base: str, seed: int, tell: Callable[[str], None]) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        has_bfloat = device.type == "cuda" and torch.cuda.is_bf16_supported()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(base, trust_remote_code=False)
            model = transformers.AutoModelForCausalLM.from_pretrained(
                base,
                dtype=torch.bfloat16 if has_bfloat else torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
            )
        except (OSError, ValueError) as error:
            raise SetupError(f"cannot load the model {base}: {one_line(str(error), 300)}") from None
        if not self._tokenizer.chat_template:
            raise SetupError(f"{base} has no chat template; choose an instruction-tuned model with --base")
        torch.manual_seed(seed)
        # Never the settings in a stored adapter's folder: they can name modules to import.
        config = peft.LoraConfig(
            r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        self._model: Any = peft.get_peft_model(model.to(device), config)
        self._blank = {
            name: each.clone() for name, each in peft.get_peft_model_state_dict(self._model).items()
        }
        self._window: int = getattr(model.config, "max_position_embeddings", 4096)
        self._device, self._rng, self._tell = device, random.Random(seed), tell
        self._loaded: Path | None = None
        tell(f"Loaded {base} on the {device.type.upper()}.")

    def fit(
        self, start: Path | None, examples: Sequence[Conversation], steps: int, seconds: float
    ) -> tuple[int, float, dict[str, bytes]]:
        pairs = [pair for pair in map(self._tokens, examples) if sum(map(len, pair)) <= self._window]
        if not pairs:
            raise SetupError("no example fits the model's window")
        self._load(start)
        self._loaded = None  # the weights are about to be no folder's
        weights = [each for each in self._model.train().parameters() if each.requires_grad]
        optimiser, started, losses = torch.optim.AdamW(weights), time.monotonic(), list[float]()
        stream, done = (pair for _ in count() for pair in self._rng.sample(pairs, len(pairs))), 0.0
        while done < 1:
            # It falls to nothing by whichever limit comes first.
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((len(losses) + 1) / WARMING_STEPS, 1 - done)
            losses.append(fmean(self._backward(*pair) for pair in islice(stream, BATCH)))
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            done = max(len(losses) / steps, (time.monotonic() - started) / seconds)
            if len(losses) % 10 == 0:
                self._tell(f"  step {len(losses)} of {steps}: loss {fmean(losses[-10:]):.3f}")
        with tempfile.TemporaryDirectory() as folder:  # peft would write through any link in the store
            self._model.save_pretrained(folder, save_embedding_layers=False)
            files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        return len(losses), round(fmean(losses[-10:]), 4), files

    def complete(self, adapter: Path | None, request: ChatRequest) -> tuple[str, int, int]:
        prompt = self._prompt(request.messages)
        if len(prompt) + request.max_tokens > self._window:
            raise ValueError(f"This model's maximum context length is {self._window} tokens.")
        if adapter and adapter != self._loaded:
            self._load(adapter)
        sampling = {"do_sample": True, "temperature": request.temperature}

        def text_of(tokens: Any) -> str:
            return str(self._tokenizer.decode(tokens[0, len(prompt) :], skip_special_tokens=True))

        def has_ended(tokens: Any, *_: Any, **__: Any) -> Any:
            return torch.tensor([any(stop in text_of(tokens) for stop in request.stop)], device=self._device)

        with torch.inference_mode(), nullcontext() if adapter else self._model.disable_adapter():
            said = self._model.eval().generate(
                input_ids=torch.tensor([prompt], device=self._device),
                max_new_tokens=request.max_tokens,
                prompt_lookup_num_tokens=LOOKAHEAD,
                stopping_criteria=transformers.StoppingCriteriaList([has_ended]),
                **(sampling if request.temperature else {"do_sample": False}),
            )
        text = text_of(said)
        for stop in filter(None, request.stop):
            text = text.partition(stop)[0]
        return text, len(prompt), said.shape[1] - len(prompt)

    def _load(self, adapter: Path | None) -> None:
        try:
            weights = safetensors.torch.load_file(adapter / WEIGHTS) if adapter else self._blank
            peft.set_peft_model_state_dict(self._model, dict(weights))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            cause = one_line(str(error), 200)
            raise SetupError(f"cannot load {adapter} ({cause}); run `metafix train --revert`") from None
        self._loaded = adapter

    def _prompt(self, messages: Sequence[Message]) -> list[int]:
        turns = [message.model_dump() for message in messages]
        return list(self._tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False))

    def _tokens(self, example: Conversation) -> tuple[list[int], list[int]]:
        *asked, answer = example.messages
        reply = self._tokenizer.encode(answer.content, add_special_tokens=False)
        return self._prompt(asked), [*reply, self._tokenizer.eos_token_id]

    def _backward(self, prompt: list[int], reply: list[int]) -> float:
        """Add the gradients for one reply, and return its loss. The prompt is not learned."""
        given = torch.tensor([prompt + reply[:-1]], device=self._device)
        logits = self._model(input_ids=given, logits_to_keep=len(reply), use_cache=False).logits
        wanted = torch.tensor(reply, device=self._device)
        losses = torch.nn.functional.cross_entropy(logits[0, -len(reply) :].float(), wanted, reduction="none")
        loss = (losses * torch.tensor(token_weights(prompt, reply), device=self._device)).mean()
        (loss / BATCH).backward()
        return float(loss.detach())


def token_weights(prompt: list[int], reply: list[int]) -> list[int]:
    """Return a weight for each token of the reply, higher where it is not copied.

    A patch is nearly all copied, so with an even loss the likeliest patch changes nothing.
    """
    tokens, seen, weights = prompt + reply, set(), []
    for run in zip(tokens, tokens[1:], tokens[2:], strict=False):
        weights.append(1 if run in seen else NEW_TOKEN_WEIGHT)
        seen.add(run)
    return weights[-len(reply) :]

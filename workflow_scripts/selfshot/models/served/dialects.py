"""How vLLM, SGLang and llama.cpp are asked to continue token ids, and to report each step's likeliest."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from selfshot.errors import SelfshotError
from selfshot.models.local.queries import Answer
from selfshot.models.served.bodies import neutral_values
from selfshot.models.served.client import CallError
from selfshot.models.served.listing import Listing, not_served
from selfshot.models.settings import ModelSettings

_FORCING_BIAS = 1000


@dataclass(frozen=True)
class Ask:
    prompt: list[int]
    length: int  # the most tokens to write
    width: int  # likeliest tokens to report at each step
    among: Sequence[int] = ()  # write one of these, if the server can do so and still report the model's own
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    stop: Sequence[str] = ()  # for a server that cannot be stopped by hanging up


@dataclass(frozen=True)
class Step:
    token: int | None  # None: it is part of a character, and the server lost it
    logprob: float | None = None
    top: Answer | None = None


class Dialect(Protocol):
    path: str
    unusable: int  # positions of the context that it reports
    loses_tokens: bool  # those that hold part of a character
    widest: int  # the most tokens to ask it for at a step, where it would not refuse too many

    def body(self, listing: Listing, ask: Ask) -> dict[str, Any]:
        """Every sampling value is given: one that is left out comes from the model or the server's flags."""

    def steps(self, events: Iterable[Any]) -> Iterator[Step]: ...


class Vllm:
    path, unusable, loses_tokens, widest = "../v1/completions", 0, False, sys.maxsize

    def body(self, listing: Listing, ask: Ask) -> dict[str, Any]:
        return {
            "model": listing.name,
            "prompt": ask.prompt,
            "max_tokens": ask.length,
            "logprobs": ask.width,
            "return_tokens_as_token_ids": True,
            "stream": True,
            "seed": ask.seed,
            **_sampling(ask),
            **({"allowed_token_ids": list(ask.among)} if ask.among else {}),
        }

    def steps(self, events: Iterable[Any]) -> Iterator[Step]:
        def number(token: str) -> int:
            return int(token.split("token_id:")[1])

        for event in events:
            for found in filter(None, (choice["logprobs"] for choice in event["choices"])):
                columns = found["tokens"], found["token_logprobs"], found["top_logprobs"]
                for token, logprob, top in zip(*columns, strict=True):
                    yield Step(number(token), logprob, [(number(t), v) for t, v in (top or {}).items()])


class Sglang:
    """Not streamed, since each event would repeat all the steps before it."""

    path, unusable, loses_tokens = "../generate", 7, False
    widest = 2**14  # more than the model has logits ends the server

    def body(self, listing: Listing, ask: Ask) -> dict[str, Any]:
        sampling = {"max_new_tokens": ask.length, "stop": list(ask.stop), **_sampling(ask)}
        return {
            "input_ids": ask.prompt,
            "sampling_params": sampling,
            "return_logprob": True,
            "top_logprobs_num": ask.width,
            **({"lora_path": listing.adapter} if listing.adapter else {}),
        }

    def steps(self, events: Iterable[Any]) -> Iterator[Step]:
        for event in events:
            found = event["meta_info"]
            columns = found["output_token_logprobs"], found["output_top_logprobs"]
            for (logprob, token, *_), top in zip(*columns, strict=False):
                yield Step(token, logprob, [(t, v) for v, t, *_ in top or () if v is not None])


class LlamaCpp:
    path, unusable, loses_tokens, widest = "../completion", 1, True, sys.maxsize

    def body(self, listing: Listing, ask: Ask) -> dict[str, Any]:
        return {
            "model": listing.name,
            "prompt": ask.prompt,
            "n_predict": ask.length,
            "n_probs": ask.width,
            "post_sampling_probs": False,
            "return_tokens": True,
            "cache_prompt": True,
            "timings_per_token": True,  # with the count of cached tokens, since we may hang up
            "stream": True,
            "seed": ask.seed,
            "samplers": ["temperature", "top_p"],  # and no others
            "mirostat": 0,
            "dynatemp_range": 0.0,
            "temperature": ask.temperature,
            "top_p": ask.top_p,
            "logit_bias": [[token, _FORCING_BIAS] for token in ask.among],
        }

    def steps(self, events: Iterable[Any]) -> Iterator[Step]:
        """It sends no event for a token that leaves a character open, and fails on text that is not UTF-8."""
        seen = 0
        try:
            for event in events:
                tokens = [] if event["stop"] else event["tokens"]
                if event["tokens_predicted"] > (seen := seen + len(tokens)):
                    yield Step(None)
                    return
                for token in tokens:
                    (found,) = event.get("completion_probabilities") or [{}]  # none for a draft model's token
                    top = [(one["id"], one["logprob"]) for one in found.get("top_logprobs", ())]
                    yield Step(token, found.get("logprob"), top)
        except CallError as error:
            if "Failed to parse input" not in str(error):
                raise
            yield Step(None)


def _sampling(ask: Ask) -> dict[str, float]:
    return {"temperature": ask.temperature, "top_p": ask.top_p, **neutral_values("vllm", sampling=True)}


DIALECTS: dict[str, Dialect] = {"vllm": Vllm(), "sglang": Sglang(), "llamacpp": LlamaCpp()}  # by kind


def searchable(settings: ModelSettings, listing: Listing) -> Listing:
    """The listing with only the positions that a call may use, if the server can search as configured."""
    server = f"The server at {settings.base_url}"
    if settings.server == "auto" and listing.kind not in DIALECTS:
        raise SelfshotError(
            f"{server} does not say that it is vLLM, SGLang or llama.cpp, which HPB needs: if it is one, "
            f"set `server` to {', '.join(DIALECTS)}; if not, leave `server` out and sample."
        )
    if settings.server not in ("auto", listing.kind):
        raise SelfshotError(f"{server} is {listing.kind}, not {settings.server}: set `server` to auto.")
    if listing.kind == "vllm" and listing.names:
        raise not_served(settings, listing.names)
    return replace(listing, limit=listing.limit and listing.limit - DIALECTS[listing.kind].unusable)

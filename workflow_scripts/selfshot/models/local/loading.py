"""Read a model's configuration, tokenizer and weights through transformers."""

import inspect
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
import transformers
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from selfshot.errors import SelfshotError
from selfshot.models.local.identity import quantised
from selfshot.models.local.vocabulary import ModelCard
from selfshot.models.requests import Message
from selfshot.models.settings import ModelSettings

transformers.logging.disable_progress_bar()
# Given .bin weights, as GPT-J's are, transformers would also download a conversion of the main branch's.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

# A template that tells the real date would leave the store of no use tomorrow. transformers passes it no
# functions, so this macro takes the place of `strftime_now`.
_DATE = datetime(2025, 1, 1)
_DATE_FILTERS = "".join(f"|replace('%{c}', '{_DATE:%{c}}')" for c in [*"aAbBdeFHIjmMpSTyY", "-d", "-m"])
_FIXED_DATE = "{% macro strftime_now(format) %}{{ format" + _DATE_FILTERS + " }}{% endmacro %}\n"


def load_tokenizer(settings: ModelSettings) -> Any:
    return _load(transformers.AutoTokenizer, settings)


def load_weights(settings: ModelSettings, attention: str) -> Any:
    _refuse_quantised(_load(transformers.AutoConfig, settings), settings)
    options = {
        "dtype": "float32" if settings.dtype == "int8" else settings.dtype,
        "attn_implementation": attention,
    }
    return _load(transformers.AutoModelForCausalLM, settings, **options).eval().requires_grad_(False)


def describe(settings: ModelSettings) -> ModelCard:
    """Read the model's card, and refuse a model that the engine cannot run exactly."""
    config = _load(transformers.AutoConfig, settings)
    text = config.get_text_config()
    kind: Any = transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    layers = set(getattr(text, "layer_types", None) or ())
    if kind is None and "AutoModelForCausalLM" not in getattr(config, "auto_map", {}):
        raise unsupported(settings.model, config.model_type, "is not a causal language model")
    if getattr(kind, "_is_stateful", False) or layers - {"full_attention", "sliding_attention"}:
        raise unsupported(settings.model, config.model_type, "has recurrent or chunked layers")
    if config.is_encoder_decoder or (kind and not kind.is_backend_compatible()):
        raise unsupported(settings.model, config.model_type, "has attention that cannot be replaced")
    _refuse_quantised(config, settings)
    tokenizer = load_tokenizer(settings)
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise SelfshotError(f"{settings.model} has no usable tokenizer: save one with it as tokenizer.json.")
    return ModelCard(
        name=settings.model,
        tokenizer=tokenizer.backend_tokenizer.to_str(),
        end_tokens=tuple(sorted(tokenizer.all_special_ids)),
        size=text.vocab_size,
        limit=text.max_position_embeddings,
        window=exact_length(config),
        beginning=_lost_beginning(tokenizer, settings),
        window_binds=True,
    )


def exact_length(config: Any) -> int | None:
    """The length past which the engine would not compute what the model does, if there is one."""
    text = config.get_text_config()
    limits = []
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # its frequencies switch with the longest sequence in a batch
        limits.append(rope["original_max_position_embeddings"])
    own_code = not type(config).__module__.startswith("transformers.")
    if own_code and set(getattr(text, "layer_types", None) or ()) != {"full_attention"}:
        limits.append(getattr(text, "sliding_window", None))  # there is no telling how it applies one
    return min(filter(None, limits), default=None)


def _refuse_quantised(config: Any, settings: ModelSettings) -> None:
    if any(getattr(part, "quantization_config", None) for part in (config, config.get_text_config())):
        raise quantised(settings.model)


def _lost_beginning(tokenizer: Any, settings: ModelSettings) -> tuple[int, ...]:
    """Given a tokenizer.json, transformers 5 ignores `add_bos_token`, on which DeepSeek-Coder relies."""
    token = tokenizer.bos_token_id
    wanted = get_tokenizer_config(settings.model, revision=_hub_revision(settings)).get("add_bos_token")
    added = tokenizer.backend_tokenizer.encode("a").ids[:1] == [token]
    return (token,) if wanted and token is not None and not added else ()


def render_chat(tokenizer: Any, messages: Sequence[Message], options: Mapping[str, Any]) -> str:
    name = tokenizer.name_or_path
    if not tokenizer.chat_template:
        raise SelfshotError(f"{name} has no chat template: choose a chat model, or the completion format.")
    template = tokenizer.get_chat_template()
    reserved = {"messages", *inspect.signature(tokenizer.apply_chat_template).parameters}
    if unknown := sorted(options.keys() - (set(re.findall(r"\w+", template)) - reserved)):
        raise SelfshotError(
            f"The chat template of {name} has no option `{unknown[0]}`: "
            "correct it in `chat_template_kwargs`, or remove it."
        )
    turns = [asdict(message) for message in messages]
    fixed = {"chat_template": _FIXED_DATE + template, "tokenize": False, "add_generation_prompt": True}
    try:
        return str(tokenizer.apply_chat_template(turns, **fixed, **options))
    except (jinja2.TemplateError, TypeError) as error:
        given = "the messages or `chat_template_kwargs`" if options else "the messages"
        raise SelfshotError(f"The chat template of {name} rejects {given} ({error}): change them.") from error


def unsupported(name: str, model_type: str, because: str) -> SelfshotError:
    return SelfshotError(
        f"The model {name} ({model_type}) {because}, so the engine cannot search it exactly: "
        "choose another `model`, or serve this one and set `base_url`."
    )


def _hub_revision(settings: ModelSettings) -> str | None:
    return None if Path(settings.model).is_dir() else settings.revision


def _load(auto: Any, settings: ModelSettings, **options: Any) -> Any:
    from safetensors import SafetensorError

    revision = _hub_revision(settings)
    try:
        return auto.from_pretrained(
            settings.model, revision=revision, trust_remote_code=settings.trust_remote_code, **options
        )
    except (OSError, ValueError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise SelfshotError(
                f"The model {settings.model} brings code of its own: read it, then set `trust_remote_code`."
            ) from error
        cause = str(error).strip().split("\n")[0].rstrip(".")
        raise SelfshotError(
            f"Cannot load {settings.model} ({cause}): check `model` and its files."
        ) from error

"""Read a model's configuration, tokenizer and weights through transformers."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import transformers

from selfshot.errors import SelfshotError
from selfshot.models.local.vocabulary import ModelCard
from selfshot.models.requests import Message
from selfshot.models.settings import ModelSettings

transformers.logging.disable_progress_bar()


def load_tokenizer(settings: ModelSettings) -> Any:
    return _load(transformers.AutoTokenizer, settings)


def load_weights(settings: ModelSettings, attention: str) -> Any:
    options = {"dtype": settings.dtype, "attn_implementation": attention}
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
    if getattr(text, "attn_logit_softcapping", None):
        raise unsupported(settings.model, config.model_type, "caps its attention scores")

    window = getattr(text, "sliding_window", None) if layers != {"full_attention"} else None
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # its frequencies switch with the longest sequence in a batch
        window = min(filter(None, [window, rope["original_max_position_embeddings"]]))
    tokenizer = load_tokenizer(settings)
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise SelfshotError(f"{settings.model} has no usable tokenizer: save one with it as tokenizer.json.")
    return ModelCard(
        name=settings.model,
        tokenizer=tokenizer.backend_tokenizer.to_str(),
        end_tokens=tuple(sorted(tokenizer.all_special_ids)),
        size=text.vocab_size,
        limit=text.max_position_embeddings,
        window=window or None,
    )


def render_chat(tokenizer: Any, messages: Sequence[Message]) -> str:
    name = tokenizer.name_or_path
    if not tokenizer.chat_template:
        raise SelfshotError(f"{name} has no chat template: choose a chat model, or the completion format.")
    try:
        turns = [asdict(message) for message in messages]
        return str(tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))
    except jinja2.TemplateError as error:
        raise SelfshotError(
            f"The chat template of {name} rejects the messages ({error}): change them."
        ) from error


def unsupported(name: str, model_type: str, because: str) -> SelfshotError:
    return SelfshotError(
        f"The model {name} ({model_type}) {because}, so the engine cannot search it exactly: "
        "choose another `model`, or serve this one and set `base_url`."
    )


def _load(auto: Any, settings: ModelSettings, **options: Any) -> Any:
    from safetensors import SafetensorError

    revision = None if Path(settings.model).is_dir() else settings.revision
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

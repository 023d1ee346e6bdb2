"""Read a model through transformers, and an adapter through peft. Both are slow to import."""

import os
import re
import tempfile
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError

from selfshot.errors import SelfshotError
from selfshot.models.local.identity import (
    ADAPTER_CONFIG,
    BOTH_WAYS,
    base_of,
    fetch,
    folder_of,
    quantised,
    read_json,
    unsupported,
)
from selfshot.models.settings import ModelSettings

transformers.logging.disable_progress_bar()
# Given .bin weights, as GPT-J's are, transformers would also download a conversion of the main branch's.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

# Masks and rotations that older releases saved, and the parts of a model that read no text.
_UNNEEDED = re.compile(r"(inv_freq|masked_bias|(attn|attention)\.bias)$|vision|visual|audio|multi_?modal")
_BAD_FILE = (
    OSError,
    ValueError,
    RuntimeError,
    EOFError,
    UnpicklingError,
    SafetensorError,
    StrictDataclassError,
)


def load_config(settings: ModelSettings) -> Any:
    """Refuses a model that the engine cannot run exactly."""
    config = _load(transformers.AutoConfig, base_of(settings))
    text, name = config.get_text_config(), (settings.model, config.model_type)
    kind: Any = transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    layers = set(getattr(text, "layer_types", None) or ())
    if kind is None and "AutoModelForCausalLM" not in getattr(config, "auto_map", {}):
        raise unsupported(*name, "is not a causal language model")
    if (
        type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        or getattr(text, "use_bidirectional_attention", None) in (True, "all")
        or not getattr(text, "is_causal", True)
    ):
        raise unsupported(*name, BOTH_WAYS)
    if getattr(kind, "_is_stateful", False) or layers - {"full_attention", "sliding_attention"}:
        raise unsupported(*name, "has recurrent or chunked layers")
    if config.is_encoder_decoder or (kind and not kind.is_backend_compatible()):
        raise unsupported(*name, "has attention that cannot be replaced")
    if any(getattr(part, "quantization_config", None) for part in (config, text)):
        raise quantised(settings.model)
    return config


def exact_length(text: Any) -> int | None:
    """The length past which the engine would not compute what the model does, if there is one."""
    limits = []
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # its frequencies switch with the longest sequence in a batch
        limits.append(rope["original_max_position_embeddings"])
    own_code = not type(text).__module__.startswith("transformers.")
    if own_code and set(getattr(text, "layer_types", None) or ()) != {"full_attention"}:
        limits.append(getattr(text, "sliding_window", None))  # there is no telling how it applies one
    return min(filter(None, limits), default=None)


def convert_tokenizer(settings: ModelSettings) -> tuple[Any, dict[str, Any]]:
    """For a model without a tokenizer.json: the tokenizer that its other files give, and its named tokens."""
    tokenizer = _load(transformers.AutoTokenizer, settings)
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise SelfshotError(f"{settings.model} has no usable tokenizer: save one with it as tokenizer.json.")
    return tokenizer.backend_tokenizer, tokenizer.special_tokens_map


def load_weights(
    settings: ModelSettings, attention: str | None = None, device: torch.device | None = None
) -> Any:
    """The whole model as its files have it, read straight onto `device`, with any adapter merged in."""
    load_config(settings)
    options = {
        "dtype": "float32" if settings.dtype == "int8" else settings.dtype,
        "attn_implementation": attention,
        "device_map": device,
        "use_kernels": False,  # or else it would fetch code from the hub for a GPU, and run that
        "output_loading_info": True,
        "ignore_mismatched_sizes": True,  # so that they are listed
    }
    base = base_of(settings)
    with _without_adapter(base, fetch(base)) as source:
        model, found = _load(transformers.AutoModelForCausalLM, source, name=base.model, **options)
    stray = [key for key in found["unexpected_keys"] if not _UNNEEDED.search(key)]
    require_fit(base.model, found["missing_keys"], stray, found["mismatched_keys"])
    if ((folder := folder_of(settings)) / ADAPTER_CONFIG).is_file():
        model = _merged(model, folder)
    model.config.get_text_config().name_or_path = settings.model
    return model.eval().requires_grad_(False)


def require_fit(
    name: str, missing: Collection[str], stray: Collection[str] = (), misshapen: Collection[Any] = ()
) -> None:
    """transformers and peft only log these, and go on with random numbers or without the weights."""
    faults = {"are missing": missing, "have no place": stray, "have another shape": [m[0] for m in misshapen]}
    if listed := [f"{len(keys)} {fault}, such as {min(keys)}" for fault, keys in faults.items() if keys]:
        raise SelfshotError(
            f"The weights of {name} do not fit its configuration ({'; '.join(listed)}): "
            "save it again with `save_pretrained`."
        )


@contextmanager
def _without_adapter(base: ModelSettings, folder: Path) -> Iterator[ModelSettings]:
    """transformers would attach an adapter that it finds, unmerged and unchecked."""
    if not (folder / ADAPTER_CONFIG).is_file():
        yield base
        return
    with tempfile.TemporaryDirectory() as links:
        for path in folder.iterdir():
            if not path.name.startswith("adapter_"):
                Path(links, path.name).symlink_to(path.absolute())
        yield replace(base, model=links)


def _merged(model: Any, folder: Path) -> Any:
    import peft

    described = read_json(folder / ADAPTER_CONFIG)
    if described.get("peft_type") != "LORA" or described.get("alora_invocation_tokens"):
        raise SelfshotError(
            f"The adapter in {folder} is not a plain LoRA, so it cannot be merged into its model: "
            "serve it, and set `base_url`."
        )
    if not any(folder.glob("adapter_model.*")):  # peft would look for them on the hub
        raise SelfshotError(f"The adapter in {folder} has no adapter_model.safetensors: save it again.")
    head = model.get_output_embeddings()
    with _reading(str(folder)), warnings.catch_warnings(action="ignore"):
        adapted = peft.PeftModel(model, peft.PeftConfig.from_pretrained(str(folder)))
        found = adapted.load_adapter(str(folder), "default", torch_device="cpu")
        require_fit(str(folder), found.missing_keys, found.unexpected_keys)
        # Were it still tied to the embeddings, a change to either would be merged into both.
        head.weight = torch.nn.Parameter(head.weight.clone())
        model = adapted.merge_and_unload(safe_merge=True)
    model.config.tie_word_embeddings = False
    return model


def _load(auto: Any, source: ModelSettings, name: str | None = None, **options: Any) -> Any:
    revision = None if Path(source.model).is_dir() else source.revision
    with _reading(name or source.model):
        return auto.from_pretrained(
            source.model, revision=revision, trust_remote_code=source.trust_remote_code, **options
        )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """One sentence for a fault, in place of a traceback and transformers' table."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except _BAD_FILE as error:
        if "trust_remote_code" in str(error):
            raise SelfshotError(
                f"The model {name} brings code of its own: read it, then set `trust_remote_code`."
            ) from error
        first, *rest = map(str.strip, str(error).strip().split("\n"))
        cause = (rest[0] if rest and first.endswith(":") else first).rstrip(".")
        raise SelfshotError(f"Cannot load {name} ({cause}): check `model` and its files.") from error
    finally:
        transformers.logging.set_verbosity(verbosity)

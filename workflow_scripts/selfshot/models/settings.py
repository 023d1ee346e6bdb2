"""Which model to use, and how."""

from dataclasses import dataclass
from typing import Any, Literal

from selfshot.files import digest
from selfshot.settings import Settings, setting

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class ModelSettings(Settings):
    model: str = setting(
        DEFAULT_MODEL,
        "A causal language model's name on the Hugging Face hub, its folder, or its name on the server.",
        minLength=1,
    )
    revision: str | None = setting(
        None,
        "Pins a hub model to a commit, tag or branch. For a served model, change it to stop reusing replies.",
    )
    store: str | None = setting(
        None,
        "The folder for search trees, samples, replies and verdicts, which runs may share. "
        "With null, a run uses `store` in `intermediates`.",
        operational=True,
    )

    trust_remote_code: bool = setting(False, "Run Python code that comes with the model.")
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "`auto` takes a GPU if the machine that starts the run has one."
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8"] = setting(
        "auto",
        "The weights' precision. `auto` takes the fastest of the floating-point ones that suits the device. "
        "`int8` is 8-bit weights, on a CPU.",
    )
    batch_size: int | None = setting(
        None,
        "Nodes in one forward pass. With null, 128 on a CPU, and up to 1,024 by the GPU and the model.",
        minimum=1,
        operational=True,
    )
    kv_memory_mb: int | None = setting(
        None, "A job's memory for keys and values. With null it goes by device.", minimum=1, operational=True
    )
    indentation_fill: bool = setting(
        True, "Complete indentation without forward passes, for tokenizers that spend a token per space."
    )
    threads: int = setting(
        1, "Threads of a model job. On a CPU, more shards beat more threads.", minimum=1, operational=True
    )

    base_url: str | None = setting(
        None,
        "An OpenAI-compatible server, such as `http://127.0.0.1:8080/v1`. With null the model runs locally.",
    )
    api_key_env: str = setting(
        "OPENAI_API_KEY",
        "The environment variable that holds the server's key.",
        pattern="^(?!.*[A-Za-z0-9]{24})[A-Za-z_][A-Za-z0-9_]*$",  # keys like hf_... differ only by length
        writeOnly=True,
        expected="the name of an environment variable, such as OPENAI_API_KEY, and put the key in that",
    )
    concurrency: int = setting(8, "Requests in flight to a server.", minimum=1, operational=True)
    token_budget: int | None = setting(
        None, "The most tokens to pay servers for, over all of a run's models.", minimum=1, operational=True
    )
    price_input: float | None = setting(None, "A server's price for a million prompt tokens.", minimum=0)
    price_output: float | None = setting(None, "A server's price for a million written tokens.", minimum=0)
    price_cache_read: float | None = setting(
        None,
        "Its price for a million prompt tokens read from its cache. With null, `price_input`.",
        minimum=0,
    )
    price_cache_write: float | None = setting(
        None, "Its price for a million written to its cache. With null, 1.25 times `price_input`.", minimum=0
    )
    cost_budget: float | None = setting(
        None,
        "The most money to pay servers, over all of a run's models, each at its prices.",
        exclusiveMinimum=0,
        operational=True,
    )
    request_options: dict[str, Any] | None = setting(
        None, "Fields to merge into each body that is sent to a server. A null removes its field."
    )
    request_headers: dict[str, str] | None = setting(
        None,
        "HTTP headers for each call to a server. `${NAME}` in a value stands for that environment variable.",
        secret=True,
        propertyNames={"pattern": "^[A-Za-z0-9_.-]+$"},
        expected="a mapping from each header's name to its text, or null",
    )
    request_timeout: float = setting(
        600.0, "Seconds to wait for a server's reply.", exclusiveMinimum=0, maximum=86400, operational=True
    )
    chat_template_kwargs: dict[str, Any] | None = setting(
        None, "Passed to the chat template, such as `{enable_thinking: false}`."
    )
    server: Literal["auto", "vllm", "sglang", "llamacpp"] | None = setting(
        None,
        "Turns on HPB and quotas at `base_url`: the kind of server, or `auto` to ask it. "
        "With null, any OpenAI-compatible server samples or decodes greedily.",
    )
    tokenizer: str | None = setting(
        None,
        "With `server`, the served model's hub name or folder, for its tokenizer. "
        "With null, the one that the server names, or else `model`.",
        minLength=1,
    )

    # No keys: a run finds these once, and hands them to its jobs.
    account: str | None = None  # a hash of what the server says it serves, or "" if it could not be asked
    unasked: bool = False  # it was down or would not answer, and is taken for the model that it served last
    payer: str | None = None  # the `address` of the run's own model, whose ledger all its models share

    @property
    def address(self) -> str:
        """Names a served model in the store."""
        return digest((self.base_url or "").rstrip("/"), self.model, self.revision)

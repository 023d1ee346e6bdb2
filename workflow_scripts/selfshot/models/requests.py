"""What an experiment asks of a model, local or served, and what it gets back."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from selfshot.errors import SelfshotError
from selfshot.files import digest
from selfshot.problems import Task
from selfshot.settings import Settings, setting

# Where a sample ends, besides end-of-text. A fence within a thinking model's reasoning does not count.
#   dedent  before the first non-whitespace character in column 0: the end of a function's body
#   fence   before a line that starts with ```: the context has opened the code fence
#   reply   after the fence that completes the task's program or, with no task, closes the first block
#   none    nowhere else
Stop = Literal["dedent", "fence", "reply", "none"]
Method = Literal["hpb", "sampling", "greedy"]
# Which of HPB's branches may be left as useless. With "later", the first is the greedy sample, whole.
Pruning = Literal["none", "later", "all"]

DEFAULT_HEADER = "Answer Key:\n\n"
CLOSING_FENCE = "\n```\n"  # ends a whole reply where a server cannot take its `opening`


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Decoding(Settings):
    """HPB spends `quota`. Sampling spends `quota` too, unless `samples` fixes the count. Greedy gives one."""

    method: Method = setting(
        "hpb", "How prompts are ranked and tested. Choose the decoding that they will meet.", key="decoding"
    )
    quota: int = setting(300, "The paper's Q, forward passes for each search.", minimum=1)
    distance: int = setting(100, "The paper's L, forward passes for each branch.", minimum=1)
    samples: int | None = setting(
        None,
        "Sample this many completions instead of spending `quota`. With null, a server without HPB gives 10.",
        minimum=1,
    )
    temperature: float = setting(1.0, "For sampling. 0 takes the likeliest tokens.", minimum=0)
    top_p: float = setting(1.0, "For sampling.", exclusiveMinimum=0, maximum=1)
    max_tokens: int = setting(512, "The length at which a completion is cut off.", minimum=1)
    seed: int = setting(
        0,
        "Seeds sampling and other random choices. Abridging samples too, so give `split` to keep the split.",
    )

    @property
    def strategy(self) -> str:
        if self.method != "sampling":
            return {"hpb": "HPB", "greedy": "greedy"}[self.method]
        return f"sampling T={self.temperature:g}" + (f" top-p={self.top_p:g}" if self.top_p < 1 else "")

    @property
    def budget(self) -> str:
        if self.method == "greedy":
            return f"at most {self.max_tokens} tokens"
        if self.method == "sampling" and self.samples:
            return "1 sample" if self.samples == 1 else f"{self.samples} samples"
        return f"Q={self.quota}, L={self.distance}"

    def __str__(self) -> str:
        return f"{self.strategy}, {self.budget}"


@dataclass(frozen=True)
class Request:
    name: str  # for messages, and a part of each sample's seed: usually the problem's id
    context: str | tuple[Message, ...]  # text to continue, or a chat
    stop: Stop
    decoding: Decoding
    task: Task | None = field(default=None, repr=False)  # whose program a "reply" is to hold
    opening: str = ""  # how the reply to a chat begins; samples go on from it
    pruning: Pruning = "none"  # for HPB
    together: bool = False  # counted samples that need no probabilities, so one call may write them all
    # With `together`, the samples in hand. The outcome may end with the first call that brings more.
    drawn: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        if self.stop not in get_args(Stop):
            raise SelfshotError(
                f"`stop` cannot be {self.stop!r}: set it to one of {', '.join(get_args(Stop))}."
            )


def search_key(request: Request) -> str:
    """Requests with one key differ only in how far they go, so the store answers the lesser for nothing."""
    decoding = replace(request.decoding, quota=1, samples=None)
    seeded_by = request.name if decoding.method == "sampling" else None
    return digest(request.context, request.opening, request.stop, request.pruning, decoding, seeded_by)


@dataclass(frozen=True)
class Sample:
    completion: str
    logprob: float | None  # None from a back end without `logprobs`
    tokens: int  # those that `logprob` sums over
    forward_passes: int  # spent when it was found
    truncated: bool = False  # cut off at `max_tokens`; only where the count of samples is fixed
    whole: bool = False  # the server could not take the request's `opening`, so this is a whole reply


@dataclass(frozen=True)
class Cost:
    """In tokens. A prompt is counted for every call that it is sent in, shared prefix or not."""

    prompt: float = 0
    written: float = 0
    # Those of the prompt's that a server says it read from its cache, and wrote to it
    cache_read: float = 0
    cache_write: float = 0

    @classmethod
    def of(cls, outcome: "Outcome") -> "Cost":
        return outcome.bill or cls(outcome.prompt_tokens, sum(sample.tokens for sample in outcome.samples))

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        return cls(*map(sum, zip(*(vars(cost).values() for cost in costs), strict=True)))

    @property
    def tokens(self) -> float:
        return self.prompt + self.written

    def times(self, factor: float) -> "Cost":
        return Cost(*(factor * count for count in vars(self).values()))


@dataclass(frozen=True)
class Outcome:
    samples: tuple[Sample, ...]
    forward_passes: int  # without `logprobs`, completion tokens
    unfinished: int  # branches cut off under a quota; they are not among `samples`
    prompt_tokens: int
    exact: bool = True  # False if a child that a server did not return could have changed the search
    # What a server was paid for it. It varies with caching and timing, so no solver may go by it.
    bill: Cost | None = field(default=None, compare=False)
    reasoned: bool = False  # a server may have kept the model's reasoning out of the samples

    @property
    def cost(self) -> Cost:
        return self.bill or Cost(self.prompt_tokens, self.forward_passes)


@dataclass(frozen=True)
class Branch:
    """Of a finished HPB search, for drawing."""

    start: int  # tokens before it
    parent: int | None  # the branch that it left
    tokens: tuple[str, ...]
    logprob: float  # cumulative, at its tip
    completion: str | None  # of its sample, if it has one

"""All that the rest of the package knows of a model, local or served."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from selfshot.models.requests import Branch, Outcome, Request
from selfshot.models.scheduler import Scheduler
from selfshot.models.settings import ModelSettings

# As the last token of a node's children: there are more, and none has a higher log-probability than this.
# With no child before it, the server will not return them.
UNSEEN = -1
NO_HPB = (
    "HPB needs the probabilities at every node: set `server=auto` if the server is vLLM, SGLang or "
    "llama.cpp, and otherwise choose sampling or greedy decoding."
)


@dataclass(frozen=True)
class Capabilities:
    logprobs: bool  # gives each node's likeliest children, so it can search by HPB and spend a quota
    remote: bool  # computes elsewhere: a job needs no GPU, and prompts are paid for
    cache_tokens: int | None = None  # that the model holds from one call to the next; known once it is loaded


class Backend(Protocol):
    settings: ModelSettings  # with each "auto", and a moving revision, resolved

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def key(self) -> str:
        """A hash of all that determines which samples come out."""

    @property
    def calls(self) -> int:
        """How often the model has been put to work. A `generate` that the store answers adds nothing."""

    def describe(self) -> str:
        """The model and where it runs, for a message."""

    def account(self) -> str:
        """A hash of what a server says it serves, which may take a call. Empty where none says."""

    def fetch(self) -> None:
        """Download what a machine without a network will need."""

    def room(self, request: Request) -> int | None:
        """The tokens that the context has left after the prompt, or None if that is not known."""

    def check(self, requests: Sequence[Request]) -> None:
        """Raise SelfshotError for a request that cannot be answered, without generating anything."""

    def warnings(self, request: Request) -> list[str]:
        """Sentences on what would silently spoil the answer. Pass the longest prompt, with demonstrations.

        A server is sent it twice, for a few tokens.
        """

    def scheduler(self) -> Scheduler[Any]:
        """A new loop, which takes requests at any time."""

    def generate(self, requests: Sequence[Request]) -> list[Outcome]:
        """Answer the requests, in order. Pass many at once: they are batched, and stored as they go."""

    def tree(self, request: Request) -> list[Branch]:
        """The branches of an HPB search without pruning, in the order taken."""


def fits(backend: Backend, requests: Iterable[Request], allowance: int = 0) -> bool:
    return all((room := backend.room(request)) is None or room > allowance for request in requests)

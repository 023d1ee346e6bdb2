"""The recipes worth racing on a model, and the one to use where there has been no race."""

from dataclasses import replace

from selfshot.models.backend import Capabilities
from selfshot.models.requests import Decoding
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.repair import Repair
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Solver
from selfshot.solvers.variants import VariantName

TEMPERATURES = (0.7, 0.4, 1.0)
TOKENS_PER_SAMPLE = 50  # turns a quota into a server's number of samples
PATIENCE = 8  # samples in a row that a server may repeat
VOTERS = 4  # passing programs that agreement collects


def built_in_recipes(
    template: Template, capabilities: Capabilities, given: Decoding | None = None
) -> list[Recipe]:
    """Those that did best on MBPP's training problems come first."""
    decoding = _limits(given or Decoding(quota=300))
    best = _best(template, capabilities, decoding)
    solvers: dict[str, Solver] = {"search": best}
    if capabilities.logprobs:
        solvers |= {"pruned HPB": _pruned(template, decoding)} if capabilities.remote else {}
        solvers["plain choosing"] = Searcher(template, decoding)
    for temperature in TEMPERATURES:
        solvers[f"sampling at {temperature}"] = _sampling(template, capabilities, decoding, temperature)
    solvers["agreement"] = replace(best, passers=VOTERS)
    repairs = replace(decoding, method="sampling", samples=1, temperature=TEMPERATURES[0])
    solvers["repair"] = Repair(template, repairs)
    return [Recipe(name, solver, programs=1) for name, solver in solvers.items()]


def default_recipe(
    template: Template, capabilities: Capabilities, quota: int = 1000, max_tokens: int = 512
) -> Recipe:
    """For one problem of a user's, whose tests may need all of their time limit."""
    best = _best(template, capabilities, Decoding(quota=quota, max_tokens=max_tokens))
    return Recipe("search", replace(best, time_limit=None), programs=1)


def plain_search(template: Template, capabilities: Capabilities, given: Decoding) -> Searcher:
    """HPB as it is defined or, where that cannot be had, sampling."""
    if capabilities.logprobs:
        return Searcher(template, _limits(given))
    return _sampling(template, capabilities, _limits(given), TEMPERATURES[0])


def with_quota(search: Searcher, quota: int) -> Searcher:
    samples = search.decoding.samples and _served_samples(quota)
    return replace(search, decoding=replace(search.decoding, quota=quota, samples=samples))


def most_written(capabilities: Capabilities, decoding: Decoding) -> int:
    """The tokens that a search can write for one problem. A server's samples are counted, however long."""
    counted = (1 + _served_samples(decoding.quota)) * decoding.max_tokens if capabilities.remote else 0
    return max(counted, decoding.quota + decoding.max_tokens if capabilities.logprobs else 0)


def _limits(given: Decoding) -> Decoding:
    """What a recipe takes from the configuration. How it decodes is its own affair."""
    return Decoding(quota=given.quota, distance=given.distance, max_tokens=given.max_tokens, seed=given.seed)


def _best(template: Template, capabilities: Capabilities, decoding: Decoding) -> Searcher:
    """On a server each branch of HPB pays for the prompt, where samples share it."""
    if not capabilities.remote:
        return _pruned(template, decoding)
    search = _sampling(template, capabilities, replace(decoding, top_p=0.95), 0.8)
    # In a chat the docstring would repeat the statement, and most servers would be sent the same twice.
    poses: tuple[VariantName, ...] = (
        ("signature",) if template.format == "chat" else ("signature", "docstring")
    )
    return replace(search, poses=poses, pooled=True)


def _pruned(template: Template, decoding: Decoding) -> Searcher:
    cool = replace(decoding, temperature=0.5)
    return Searcher(template, cool, ("signature", "docstring", "chat"), pruned=True, step=16)


def _sampling(
    template: Template, capabilities: Capabilities, decoding: Decoding, temperature: float
) -> Searcher:
    """A sample may be as long as the greedy program."""
    samples = _served_samples(decoding.quota) if capabilities.remote else None
    whole = replace(decoding, method="sampling", samples=samples, distance=decoding.max_tokens)
    return Searcher(template, replace(whole, temperature=temperature), patience=samples and PATIENCE)


def _served_samples(quota: int) -> int:
    return max(1, quota // TOKENS_PER_SAMPLE)

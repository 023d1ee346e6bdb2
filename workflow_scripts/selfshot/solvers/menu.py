"""The recipes worth racing on a model, and the one to use where there has been no race."""

from dataclasses import replace

from selfshot.models.backend import Capabilities
from selfshot.models.requests import Decoding
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.repair import Repair
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Solver

TEMPERATURES = (0.7, 0.4, 1.0)
TOKENS_PER_SAMPLE = 50  # turns a quota into a server's number of samples
VOTERS = 4  # passers that agreement collects


def menu(
    template: Template, capabilities: Capabilities, quota: int = 300, max_tokens: int = 512, seed: int = 0
) -> list[Recipe]:
    """Those that did best on MBPP's training problems come first."""
    decoding = Decoding(quota=quota, max_tokens=max_tokens, seed=seed)
    best = _best(template, capabilities, decoding)
    solvers: dict[str, Solver] = {}
    if capabilities.logprobs:
        solvers |= {"search": best, "plain choosing": Searcher(template, decoding)}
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


def plain_search(template: Template, capabilities: Capabilities, quota: int, max_tokens: int) -> Searcher:
    """HPB as it is defined or, on a server, sampling."""
    decoding = Decoding(quota=quota, max_tokens=max_tokens)
    return Searcher(template, decoding) if capabilities.logprobs else _best(template, capabilities, decoding)


def _best(template: Template, capabilities: Capabilities, decoding: Decoding) -> Searcher:
    if not capabilities.logprobs:
        return _sampling(template, capabilities, decoding, TEMPERATURES[0])
    cool = replace(decoding, temperature=0.5)
    return Searcher(template, cool, ("signature", "docstring", "chat"), pruned=True, step=16)


def _sampling(
    template: Template, capabilities: Capabilities, decoding: Decoding, temperature: float
) -> Searcher:
    samples = None if capabilities.logprobs else max(1, decoding.quota // TOKENS_PER_SAMPLE)
    return Searcher(template, replace(decoding, method="sampling", samples=samples, temperature=temperature))

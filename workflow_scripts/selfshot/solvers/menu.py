"""The recipes worth racing on a model, and the one to use where there has been no race."""

from dataclasses import replace

from selfshot.models.backend import Capabilities
from selfshot.models.requests import Decoding
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.repair import Repair
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Solver

TEMPERATURES = (0.4, 0.7, 1.0)
TOKENS_PER_SAMPLE = 50  # turns a quota into a server's number of samples
VOTERS = 4  # passers that agreement collects
# A search stops at its first passer, so the mean cost is below the quota. These quotas, as multiples of the
# mean, are affordable where about 15% and about 55% of the problems get a passer.
SAFE, DEEP = 1.1, 1.6


def menu(
    template: Template, capabilities: Capabilities, passes: int = 300, max_tokens: int = 512
) -> list[Recipe]:
    """Greedy comes first. `passes` is the mean for a problem, which only "deep search" should exceed."""
    decoding = Decoding(quota=passes, max_tokens=max_tokens)
    solvers: dict[str, Solver] = {"greedy": Decode(template, Decoding("greedy", max_tokens=max_tokens))}
    best = _best(template, capabilities, replace(decoding, quota=round(SAFE * passes)))
    if capabilities.logprobs:
        solvers["plain choosing"] = Searcher(template, decoding)
        solvers["short search"] = _best(template, capabilities, replace(decoding, quota=max(1, passes // 2)))
        solvers["search"] = best
        solvers["deep search"] = _best(template, capabilities, replace(decoding, quota=round(DEEP * passes)))
    for temperature in TEMPERATURES:
        solvers[f"sampling at {temperature}"] = _sampling(template, capabilities, decoding, temperature)
    repairs = Decoding("sampling", samples=1, temperature=TEMPERATURES[1], max_tokens=max_tokens)
    solvers["repair"] = Repair(template, repairs)
    solvers["agreement"] = replace(best, passers=VOTERS)
    return [Recipe(name, solver, programs=1) for name, solver in solvers.items()]


def default_recipe(
    template: Template, capabilities: Capabilities, quota: int = 1000, max_tokens: int = 512
) -> Recipe:
    """For one problem of a user's, whose tests may need all of their time limit."""
    best = _best(template, capabilities, Decoding(quota=quota, max_tokens=max_tokens))
    return Recipe("search", replace(best, time_limit=None), programs=1)


def _best(template: Template, capabilities: Capabilities, decoding: Decoding) -> Searcher:
    if not capabilities.logprobs:
        return _sampling(template, capabilities, decoding, TEMPERATURES[1])
    cool = replace(decoding, temperature=0.5)
    return Searcher(template, cool, ("signature", "docstring", "chat"), pruned=True, step=16)


def _sampling(
    template: Template, capabilities: Capabilities, decoding: Decoding, temperature: float
) -> Searcher:
    samples = None if capabilities.logprobs else max(1, decoding.quota // TOKENS_PER_SAMPLE)
    return Searcher(template, replace(decoding, method="sampling", samples=samples, temperature=temperature))

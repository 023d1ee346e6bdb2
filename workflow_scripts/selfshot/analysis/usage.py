"""The tokens that a result rests on, and their price.

A request counts once, however many stages or recipes made it, and whether or not the store already had its
reply. So the same result always has the same usage: what it costs from an empty store.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from selfshot.evaluation.record import Evaluation, Provenance
from selfshot.evaluation.trials import Cost, Solved, search_key
from selfshot.models.served.budget import Prices, money
from selfshot.models.settings import ModelSettings


def spent(trials: Iterable[Solved]) -> Cost:
    """Give it the trials of every stage together. It is the value for `Evaluation.spent`."""
    largest: dict[object, Cost] = {}
    for trial in trials:
        for key, cost in _searches(trial).items():
            largest[key] = max(cost, largest.get(key, cost), key=lambda each: (each.written, each.prompt))
    return Cost.total(largest.values())


def _searches(solved: Solved) -> dict[object, Cost]:
    """Where a trial does not name its searches, only the first can be recognised in another."""
    if solved.searches or not (request := solved.trial.request):
        return dict(solved.searches.items())
    whole = Cost(solved.outcome.prompt_tokens, solved.outcome.forward_passes)
    if len(solved.costs) < 2:
        return {search_key(request): whole}
    first = Cost(solved.costs[0].prompt, min(solved.costs[0].written, whole.written))
    rest = Cost(whole.prompt - first.prompt, whole.written - first.written)
    return {search_key(request): first, (solved.trial.label, solved.trial.task_id): rest}


@dataclass(frozen=True)
class Usage:
    """`usage` in summary.json."""

    prompt_tokens: int
    completion_tokens: int  # for a local model, forward passes
    total_tokens: int
    cost: float | None  # None without a server's prices

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Usage":
        """An evaluation that does not record what it spent has its arms' scores counted."""
        scores = (score for arm in evaluation.arms for score in arm.scores)
        tokens = evaluation.spent or Cost.total(Cost(s.prompt_tokens, s.forward_passes) for s in scores)
        prompt, written = round(tokens.prompt), round(tokens.written)
        known = evaluation.provenance.configuration
        prices = Prices.of(ModelSettings.of({key: known.get(key) for key in _PRICED_BY}))
        return cls(prompt, written, prompt + written, prices.cost(prompt, written) if prices else None)

    def sentence(self, provenance: Provenance) -> str:
        searched = provenance.configuration.get("server")
        branches = " A search's prompt counts once, though each of its branches sent it." if searched else ""
        least = "at least " if searched else ""
        price = "" if self.cost is None else f", which cost {least}{money(self.cost)} at your prices"
        return (
            f"These results took {self.prompt_tokens:,} prompt and {self.completion_tokens:,} completion "
            f"tokens{price}. That counts replies from the store, which were not paid for again.{branches}"
        )


_PRICED_BY = ("base_url", "price_input", "price_output")

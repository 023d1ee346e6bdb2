"""Greedy first, then a search in growing steps, until a program passes the examples or the quota is spent."""

from dataclasses import dataclass, replace

from selfshot.errors import SelfshotError
from selfshot.models.requests import Decoding, Request
from selfshot.problems import Task
from selfshot.solvers.agreement import by_agreement
from selfshot.solvers.attempts import Attempts
from selfshot.solvers.draws import can_open, draw
from selfshot.solvers.prompts import Template
from selfshot.solvers.solver import Program, Steps, generate, programs_of
from selfshot.solvers.variants import Variant, VariantName, variant


@dataclass(frozen=True)
class Searcher:
    template: Template
    decoding: Decoding  # `quota`, greedy included, is for all variants together, and `samples` for each
    poses: tuple[VariantName, ...] = ("given",)  # the prompt variants, under their name in recipe.json
    pruned: bool = False  # for HPB: leave useless branches
    step: int = 50  # the fewest passes that each variant spends between runs of the examples
    passers: int = 1  # passing programs to find before stopping; several are ordered by agreement
    time_limit: float | None = 0.5  # CPU seconds for an example; None gives the task's own
    pooled: bool = False  # `samples` is for all variants together
    patience: int | None = None  # `samples` in a row with no new program, after which a variant is left

    def __post_init__(self) -> None:
        counts = self.step, self.passers, 1 if self.patience is None else self.patience
        if self.decoding.method == "greedy" or not self.poses or min(counts) < 1:
            raise SelfshotError(
                "A search needs HPB or sampling, `poses`, and `step`, `passers` and any `patience` of 1 or "
                "more: correct the recipe."
            )

    def solve(self, task: Task) -> Steps[list[Program]]:
        return self.extend(task, Attempts(task, self.time_limit))

    def extend(self, task: Task, attempts: Attempts) -> Steps[list[Program]]:
        """Go on from programs that another solver has tried."""
        yield from self.explore(task, attempts)
        passing = attempts.passing
        if self.passers > 1 and len(passing) > 1:
            passing = yield from by_agreement(task, passing, attempts.greedy, self.time_limit)
        return list(dict.fromkeys([*passing, *attempts.ranked()]))

    def explore(self, task: Task, attempts: Attempts) -> Steps[None]:
        greedy, variants = self._variants(task)
        spent = {}  # by search
        for request in greedy:
            (outcome,) = yield from generate([request])
            spent[_sized(request, 1)] = outcome.forward_passes
            if outcome.samples:
                yield from attempts.add(programs_of(task, request, outcome))
                break
        if self.decoding.method == "sampling" and self.decoding.samples:
            if not can_open(task, request, outcome):
                variants = [variant("given", task, self.template, self.decoding)]
            yield from draw(
                task, variants, outcome, attempts, self.passers, pooled=self.pooled, patience=self.patience
            )
            return
        asked: dict[Variant, Request] = {}
        while len(attempts.passing) < self.passers and (asked := self._next_step(variants, spent, asked)):
            found = []
            for each, outcome in zip(asked, (yield from generate(list(asked.values()))), strict=True):
                found += each.programs(task, outcome)
                spent[_sized(each.request, 1)] = outcome.forward_passes
            yield from attempts.add(sorted(found, key=lambda p: p.sample.forward_passes if p.sample else 0))

    def _variants(self, task: Task) -> tuple[list[Request], list[Variant]]:
        """The ways to the greedy program, and the variants to search.

        A variant that is the prompt itself has it as its first branch, unless `distance` cuts that short.
        """
        given = self.template.request(task, self.decoding)
        greedy = [replace(given, decoding=Decoding("greedy", max_tokens=self.decoding.max_tokens))]
        variants = []
        for name in self.poses:
            each = variant(name, task, self.template, self.decoding)
            request, is_given = each.request, each.request == given
            if self.decoding.method == "hpb" and self.pruned and request.stop != "reply":
                request = replace(request, pruning="later" if is_given else "all")
            if self.decoding.method == "hpb" and is_given:
                greedy = [_sized(request, 1), greedy[-1]]
            variants.append(replace(each, request=request))
        return greedy, list({each.request: each for each in variants}.values())

    def _next_step(
        self, variants: list[Variant], spent: dict[Request, int], last: dict[Variant, Request]
    ) -> dict[Variant, Request]:
        """Share out more of the quota. Empty when there is no more to ask."""
        own = {each: spent.get(_sized(each.request, 1), 0) for each in last or variants}
        # A search that stopped short of its quota has exhausted its tree.
        live = [each for each in own if not last or own[each] >= last[each].decoding.quota]
        asked, left = {}, self.decoding.quota - sum(spent.values())
        for index, each in enumerate(live):
            if (more := min(max(self.step, own[each] // 4), left // (len(live) - index))) > 0:
                asked[each] = _sized(each.request, own[each] + more)
                left -= more
        return asked


def _sized(request: Request, quota: int) -> Request:
    return replace(request, decoding=replace(request.decoding, quota=quota))

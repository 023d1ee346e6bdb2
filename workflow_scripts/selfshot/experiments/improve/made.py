"""The prompts that were made for a race, and the recipes that they become."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from selfshot.evaluation.trials import Cost
from selfshot.models.requests import Decoding
from selfshot.solvers.decode import Decode
from selfshot.solvers.nearest import Nearest, NearestSearch, Pool
from selfshot.solvers.prompts import Template
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.search import Searcher


@dataclass(frozen=True)
class Prompt:
    name: str
    template: Template
    pool: Pool | None = None  # whose nearest it shows

    def alone(self, greedy: Decoding) -> Recipe:
        solver = Nearest(self.template, greedy, self.pool) if self.pool else Decode(self.template, greedy)
        return Recipe(self.name, solver, programs=1, is_made=True)

    def searching(self, name: str, search: Searcher) -> Recipe:
        search = replace(search, template=self.template)
        solver = NearestSearch(**vars(search), pool=self.pool) if self.pool else search
        return Recipe(f"{self.name} + {name}", solver, programs=1, is_made=True)


@dataclass(frozen=True)
class Rewrites:
    written: int
    unusable: int  # empty, cut off, or too long for the context
    problems: int  # that scored them
    before: int  # solved with the baseline's instruction
    after: int  # and with the best


@dataclass(frozen=True)
class Made:
    prompts: tuple[Prompt, ...] = ()
    problems: tuple[str, ...] = ()  # that they were made from
    budget: int = 0  # 0 where none were asked for
    cost: Cost = field(default_factory=Cost)  # of trying them
    rewriting_cost: Cost = field(default_factory=Cost)
    rewrites: Rewrites | None = None
    verified: int | None = None  # problems with a program to show
    rewriter: str | None = None  # where it is another model

    @property
    def own_cost(self) -> Cost:
        """What the model that is being improved spent, to which its prices apply."""
        return self.cost if self.rewriter else Cost.total([self.cost, self.rewriting_cost])

    @property
    def tokens(self) -> int:
        total = Cost.total([self.cost, self.rewriting_cost])
        return int(total.prompt + total.written)

    def joining(self, menu: Sequence[Recipe]) -> list[Recipe]:
        """The menu, then each prompt alone, then each with the menu's first search."""
        baseline = menu[0].solver
        assert isinstance(baseline, Decode)
        searches = [(each.name, each.solver) for each in menu if isinstance(each.solver, Searcher)]
        return [
            *menu,
            *(prompt.alone(baseline.decoding) for prompt in self.prompts),
            *(prompt.searching(*first) for first in searches[:1] for prompt in self.prompts),
        ]

"""Where the greedy program fails the examples, search with BRAINSTORM's best thought as the context."""

from dataclasses import dataclass, replace
from pathlib import Path

from selfshot.experiments.brainstorm import prompts
from selfshot.experiments.brainstorm.settings import Prompting
from selfshot.experiments.brainstorm.solver import scored_thoughts
from selfshot.experiments.brainstorm.thoughts import best
from selfshot.files import file_digest
from selfshot.models.requests import Decoding
from selfshot.problems import Task
from selfshot.solvers.attempts import Attempts
from selfshot.solvers.decode import Decode
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Program, Steps


@dataclass(frozen=True)
class ThoughtSearch:
    ranker: str  # its file
    prompting: Prompting
    search: Searcher  # its template is for the greedy program alone

    @property
    def key(self) -> str:
        return file_digest(Path(self.ranker))

    def solve(self, task: Task) -> Steps[list[Program]]:
        attempts = Attempts(task, self.search.time_limit)
        greedy = Decode(self.search.template, Decoding("greedy", max_tokens=self.search.decoding.max_tokens))
        yield from attempts.add((yield from greedy.solve(task)))
        if attempts.passers:
            return attempts.ranked()
        task = prompts.posed(task)
        thoughts, scores = yield from scored_thoughts(self.ranker, self.prompting, task)
        (first,) = best(scores, 1, self.prompting.seed)
        template = prompts.from_thought(self.prompting, "search", thoughts[first].text, 1).template
        return (yield from replace(self.search, template=template).extend(task, attempts))

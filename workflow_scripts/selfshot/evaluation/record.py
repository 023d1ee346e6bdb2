"""What a finished evaluation knows: a score for each recipe on each problem. Every run stores one."""

import platform
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct

from selfshot import __version__
from selfshot.errors import SelfshotError
from selfshot.evaluation.trials import Judged, Score
from selfshot.files import digest, read_records, write_records
from selfshot.judge import JudgeSettings, isolation
from selfshot.judge.settings import METHOD_VERSION as JUDGE_VERSION
from selfshot.models.requests import Cost, Decoding
from selfshot.problems import Problem
from selfshot.problems.own_tests import own_hash

if TYPE_CHECKING:
    import pandas

EXPERIMENT_FILE = "experiment.jsonl"


@dataclass(frozen=True)
class Attempt:
    """A judged sample."""

    task_id: str
    completion: str | None  # continues the problem's prompt; None for a chat reply
    program: str  # as judged
    result: str  # "passed", or how it failed
    test: str | None = None  # the first that failed
    expected: str | None = None
    actual: str | None = None  # or the exception

    @staticmethod
    def all_of(judged: Judged) -> list["Attempt"]:
        request = judged.trial.request
        continues = request is not None and isinstance(request.context, str)
        return [
            Attempt(
                judged.trial.task_id,
                sample.completion if continues else None,
                program,
                verdict.result,
                verdict.test,
                verdict.expected,
                verdict.actual or verdict.detail,
            )
            for sample, program, verdict in zip(
                judged.outcome.samples, judged.programs, judged.verdicts, strict=True
            )
        ]


@dataclass(frozen=True)
class Arm:
    """One recipe, scored on some problems."""

    role: str  # "none" for a plain baseline, "given" or "recipe" for a named one, or an experiment's own
    name: str
    decoding: Decoding
    scores: tuple[Score, ...]
    text: str = ""  # the prompt, as a person would read it
    attempts: tuple[Attempt, ...] = ()  # kept where they are exported
    alias: str = ""  # what people read in place of `name`, which programs know it by
    preparation: float = 0.0  # the mean tokens for a problem that `scores` leave out, such as its thoughts
    model: str | None = None  # where it is not the run's

    @property
    def called(self) -> str:
        return (self.alias or self.name) + (f" on {self.model}" if self.model else "")

    @property
    def solved(self) -> int:
        return sum(score.correct > 0 for score in self.scores)

    def on(self, task_ids: Collection[str]) -> list[Score]:
        wanted = set(task_ids)
        return [score for score in self.scores if score.task_id in wanted]


def by_recipe(judged: Iterable[Judged], task_ids: Iterable[str]) -> dict[str, list[Judged]]:
    """Each recipe's trials in the order of `task_ids`, however they were sharded."""
    place, groups = {task: i for i, task in enumerate(task_ids)}, defaultdict(list)
    for each in sorted(judged, key=lambda each: place[each.trial.task_id]):
        groups[each.trial.label].append(each)
    return groups


def arm_of(
    judged: Collection[Judged],
    role: str,
    name: str,
    decoding: Decoding,
    text: str = "",
    *,
    exported: bool = False,
    alias: str = "",
) -> Arm:
    attempts = tuple(attempt for each in judged for attempt in Attempt.all_of(each)) if exported else ()
    return Arm(role, name, decoding, tuple(each.score for each in judged), text, attempts, alias)


@dataclass(frozen=True)
class Provenance:
    model: str
    revision: str | None
    problems: str  # the setting
    data_hash: str
    problem_hashes: dict[str, str]  # by task id, in the data's order: a hash of its prompt and tests
    judge: str  # a hash of all that determines a verdict
    configuration: dict[str, Any]
    versions: dict[str, str]
    judge_version: int = 1  # it enters `judge`, so the hashes of two versions always differ
    sandbox: str | None = None  # how the machine that made the report confines programs
    rules: tuple[tuple[str, str], ...] = ()  # the workflow's edges, from one rule to the next, in order
    all_shown: tuple[str, ...] = ()  # the problems whose examples are all of their tests, scored or left out
    own_hashes: dict[str, str] = field(default_factory=dict)  # of imported problems: see `own_hash`

    def completed(self, problems: Mapping[str, Problem], task_ids: Iterable[str]) -> "Provenance":
        """Add what is not known when the run is planned."""
        hashes = {task: digest(problems[task].prompt, problems[task].tests) for task in task_ids}
        libraries = {name: version(name) for name in ("torch", "transformers", "scipy", "matplotlib")}
        versions = {"python": platform.python_version(), "selfshot": __version__, **libraries}
        sandbox = isolation(JudgeSettings(sandbox=self.configuration.get("sandbox", True)))
        shown = tuple(task for task in hashes if not problems[task].hides_tests)
        own = {task: found for task in hashes if (found := own_hash(problems[task]))}
        known = replace(self, problem_hashes=hashes, own_hashes=own, all_shown=shown)
        return replace(known, versions=versions, judge_version=JUDGE_VERSION, sandbox=sandbox)

    def hashes(self, task_id: str) -> str:
        return f"{self.problem_hashes.get(task_id, '')} {self.own_hashes.get(task_id, '')}".strip()

    @property
    def is_served(self) -> bool:
        return bool(self.configuration.get("base_url"))

    @property
    def counts_tokens(self) -> bool:
        """In place of forward passes, which are known only where selfshot itself searches."""
        return self.is_served and not self.configuration.get("server")

    def shown(self) -> dict[str, object]:
        long = ("problem_hashes", "own_hashes", "rules", "all_shown")
        return {name: value for name, value in vars(self).items() if name not in long}


class InputSet(Struct, frozen=True):
    """The problems that chose a recipe, and those that were set aside with them."""

    input: tuple[str, ...]
    held_out: tuple[str, ...]
    abridged: bool  # both were drawn from the problems that the baseline solved


@dataclass(frozen=True)
class Evaluation:
    target: str
    provenance: Provenance
    arms: tuple[Arm, ...]  # the baseline first
    selection: InputSet | None = None
    _: KW_ONLY
    caveats: tuple[str, ...] = ()  # said with the answer
    vacuous: tuple[str, ...] = ()  # scored problems whose tests an empty stub passes
    length_setting: str = "max_tokens"  # the one at which its replies are cut off
    spent: Cost | None = None  # by all of its stages: see `analysis.usage`
    rewriting: Cost | None = None  # spent besides, by another model that rewrote its prompts
    delivers: int | None = None  # the place of the arm that it stands for, where no role says so
    unnamed_shown: int = 0  # problems that show all their tests, where a record only counts them

    @property
    def delivered(self) -> list[Arm]:
        """What the run stands for when it is compared with another."""
        if self.delivers is not None:
            return [self.arms[self.delivers]]
        if self.selection and (best := self.arm("best")):
            return [best]
        return [arm for arm in self.arms if arm.role == "given"] or list(self.arms)

    @property
    def labels(self) -> list[str]:
        """Each arm's name, with its model, role and decoding where the name repeats."""
        uses = Counter(arm.name for arm in self.arms)
        details = (", ".join(filter(None, (a.model, a.role, str(a.decoding)))) for a in self.arms)
        return [
            a.name if uses[a.name] == 1 else f"{a.name} ({d})"
            for a, d in zip(self.arms, details, strict=True)
        ]

    def arm(self, role: str, decoding: Decoding | None = None) -> Arm | None:
        """The arm in this role, under the baseline's decoding unless another is given."""
        decoding = decoding or self.arms[0].decoding
        return next((arm for arm in self.arms if (arm.role, arm.decoding) == (role, decoding)), None)

    @property
    def vacuous_note(self) -> str | None:
        if not self.vacuous:
            return None
        return (
            f"An empty stub passes the tests of {len(self.vacuous)} of the problems, which raises every "
            "score. They are counted as showing all their tests, and so toward no gain: mend those tests, or "
            "set `skip_broken=true`."
        )

    def weights(self) -> dict[str, float]:
        """Let the held-out problems stand in for the input set, which was drawn from among them.

        The input set takes away only problems that the baseline solved, so what remains flatters any rival.
        """
        chosen, tested = self.selection, {score.task_id for score in self.arms[0].scores}
        if not (chosen and chosen.abridged) or tested <= set(chosen.held_out):
            return {}  # abridging dropped nothing
        return dict.fromkeys(chosen.held_out, 1 + len(chosen.input) / len(chosen.held_out))

    def table(self) -> "pandas.DataFrame":
        """The tidy table: a row for each arm and problem, with its counts and its cost."""
        import pandas

        counts = [each.name for each in fields(Score) if each.name not in ("trace", "exact")]
        has_models = any(arm.model for arm in self.arms)
        rows = [
            {"arm": place, "recipe": arm.name, "role": arm.role, "decoding": str(arm.decoding)}
            | ({"model": arm.model or self.provenance.model} if has_models else {})
            | {name: getattr(score, name) for name in counts}
            for place, arm in enumerate(self.arms)
            for score in arm.scores
        ]
        return pandas.DataFrame(rows)

    def write(self, path: Path) -> None:
        write_records(path, "experiment", [self])

    @classmethod
    def read(cls, path: Path) -> Self:
        records = list(read_records(path, "experiment", cls))
        if len(records) != 1:
            raise SelfshotError(f"{path} does not hold one experiment: delete it and run the workflow again.")
        return records[0]

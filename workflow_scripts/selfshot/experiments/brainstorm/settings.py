"""BRAINSTORM's settings."""

from dataclasses import dataclass, replace
from typing import Any

from selfshot.errors import SelfshotError
from selfshot.experiments.fewshot.settings import FewShot
from selfshot.models.requests import Decoding
from selfshot.problems import ProblemSettings
from selfshot.settings import Settings, same_as, setting
from selfshot.solvers.prompts import Style
from selfshot.workflow.run import ProblemSet, Run

_COUNT: dict[str, Any] = {"minimum": 1, "maximum": 10000}
_LENGTH: dict[str, Any] = {"minimum": 1, "maximum": 1000000}
_INSTRUCTIONS = (
    "Explain how you would solve this problem, so that a beginner could follow.",
    "How large can the input be, and which algorithm is fast enough for it?",
    "Which data structures or mathematical facts lead to a solution, and how?",
    "As a teacher, list the steps of the simplest method that works.",
)


@dataclass(frozen=True)
class Prompting(Settings):
    """All that determines a request, besides its problem and its thought."""

    instructions: tuple[str, ...] = setting(
        tuple(f"{text} Use plain words and no code." for text in _INSTRUCTIONS),
        "What the model is asked for thoughts. They take turns, each after the problem.",
        minItems=1,
        expected="a list of one or more texts",
    )
    thoughts: int = setting(4, "Thoughts for each problem.", **_COUNT)
    thought_tokens: int = setting(80, "The length at which a thought is cut off.", **_LENGTH)
    program_tokens: int = setting(
        320, "The length at which a reply is cut off. Chain of thought gets `thought_tokens` more.", **_LENGTH
    )
    brainstorm_temperature: float = setting(0.8, "For thoughts and programs.", exclusiveMinimum=0)
    brainstorm_top_p: float = setting(0.95, "For thoughts and programs.", exclusiveMinimum=0, maximum=1)
    system_message: str | None = same_as(Style, "system_message")
    seed: int = same_as(Decoding, "seed")


@dataclass(frozen=True)
class Counts(Settings):
    thoughts: int = same_as(Prompting, "thoughts")
    thoughts_kept: int = setting(
        1, "Thoughts that a method chooses. They share its programs equally.", **_COUNT
    )
    programs_per_thought: int = setting(2, "Programs written from every thought, to label it.", **_COUNT)
    programs_per_method: int = setting(
        5, "The n of pass@k: each method's programs for each validation and test problem.", **_COUNT
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.thoughts_kept > self.thoughts:
            raise SelfshotError(
                f"`thoughts_kept` is {self.thoughts_kept} but `thoughts` is {self.thoughts}: keep fewer."
            )
        if self.programs_per_method % self.thoughts_kept:
            raise SelfshotError(
                f"{self.thoughts_kept} thoughts cannot share {self.programs_per_method} programs equally: "
                "make `programs_per_method` a multiple of `thoughts_kept`."
            )


@dataclass(frozen=True)
class Sources(Settings):
    train_problems: tuple[str, ...] = setting(
        (), "More problem sets to train on. Those of their problems that belong to another split are ignored."
    )
    validation_problems: str | None = setting(None, "A problem set to add to the validation split.")
    source_filter: bool = setting(
        True, "Train the ranker only on problems from sources, such as Codeforces, that the test split has."
    )
    split_seed: int | None = same_as(FewShot, "split_seed")

    def sets(self, run: Run) -> tuple[list[ProblemSet], list[ProblemSet]]:
        """The extra sets for validation, and for training."""
        posed = ProblemSettings(mbpp_template=run.problems.settings.mbpp_template)
        validation, training = (
            [run.problem_set(replace(posed, problems=name)) for name in names if name]
            for names in ([self.validation_problems], self.train_problems)
        )
        return validation, training


@dataclass(frozen=True)
class RankerSettings(Settings):
    ranker: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2",
        "The encoder to start from: a hub name or a folder.",
        minLength=1,
    )
    ranker_revision: str | None = setting(None, "Pins `ranker` to a commit, tag or branch.")
    ranker_epochs: int = setting(6, "Passes over the training thoughts. Each ends in a checkpoint.", **_COUNT)
    ranker_batch_size: int = setting(8, "Thoughts in one optimiser step.", **_COUNT)
    ranker_learning_rate: float = setting(5e-5, "AdamW's learning rate.", exclusiveMinimum=0)
    ranker_max_tokens: int = setting(
        384,
        "The length of a problem with a thought, within the encoder's limit. The problem is cut first.",
        minimum=16,
        maximum=10000,
    )
    ranker_k: int = setting(1, "The checkpoint with the best validation pass@k for this k is kept.", **_COUNT)
    thoughts_kept: int = same_as(Counts, "thoughts_kept")
    seed: int = same_as(Decoding, "seed")

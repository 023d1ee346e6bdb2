"""Find what is wrong with the problems, the sandbox or the model before any model time is spent."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace

from selfshot.analysis.words import count
from selfshot.errors import SelfshotError
from selfshot.judge import Verdict
from selfshot.judge.exposure import exposed
from selfshot.models.backend import Backend, fits
from selfshot.models.requests import Request
from selfshot.problems import Problem, Task, left_out_examples
from selfshot.progress import printable
from selfshot.settings import Settings, setting
from selfshot.workflow.run import JudgeSetup, ProblemSource

log = logging.getLogger(__name__)

NAMED = 5  # problems in a message
VACUOUS = Verdict("error", detail="an empty stub passes its tests")


@dataclass(frozen=True)
class Broken:
    task_id: str
    verdict: Verdict


def vacuous_among(task_ids: Iterable[str], broken: Iterable[Broken]) -> tuple[str, ...]:
    found = {each.task_id for each in broken if each.verdict == VACUOUS}
    return tuple(name for name in task_ids if name in found)


@dataclass(frozen=True)
class Screening(Settings):
    skip_broken: bool = setting(
        False,
        "Leave out problems that have no tests, whose reference fails, or whose empty stub passes. "
        "They are named either way.",
    )
    skip_unfit: bool = setting(
        False, "Leave out problems that are too long for the model's context, instead of refusing to start."
    )

    def usable(self, problems: ProblemSource, broken: Iterable[Broken], limit: int | None) -> list[Task]:
        skipped = {problem.task_id for problem in broken if self.skip_broken}
        return [problem.task for name, problem in problems.load().items() if name not in skipped][:limit]


def preflight(problems: ProblemSource, judge: JudgeSetup, skip_broken: bool) -> list[Broken]:
    return find_broken(problems.load(), judge, skip_broken)


def find_broken(problems: Mapping[str, Problem], setup: JudgeSetup, skip: bool) -> list[Broken]:
    """The problems whose tests no program can pass, and those whose tests any program can."""
    with setup.open() as judge:
        named = [replace(problem, task_id=name) for name, problem in problems.items()]
        verdicts = judge.broken(named, refuse_unusable=not skip)
        vacuous = judge.vacuous(problem for problem in named if problem.task_id not in verdicts)
    names = _some([f"{name} ({verdict.detail or verdict.result})" for name, verdict in verdicts.items()])
    if len(verdicts) == len(problems):
        raise SelfshotError(
            f"No problem has tests that its reference solution passes, for instance {names}: "
            "correct the tests, or the `python` and `import_paths` that they need."
        )
    if len(verdicts) + len(vacuous) == len(problems):
        raise SelfshotError(
            f"An empty stub passes the tests of every problem that can be judged ({_some(vacuous)}): "
            "have them call the program, which a folder's tests import as `solution`, "
            "or use `selfshot import`."
        )
    fate = "left out" if skip else "kept, unless you set skip_broken=true"
    if verdicts:
        log.warning("%s with no tests or a failing reference (%s): %s", _problems(verdicts), fate, names)
    if vacuous:
        fate = fate if skip else "they count toward no gain or training set"
        log.warning("%s whose tests an empty stub passes (%s): %s", _problems(vacuous), fate, _some(vacuous))
    if originals := exposed(problems, setup.settings):
        log.warning(
            "A reply can pass %s by importing or reading the original, which `selfshot import` prevents: %s",
            _problems(originals),
            _some([f"{name} ({path})" for name, path in originals.items()]),
        )
    return [Broken(*item) for item in (verdicts | dict.fromkeys(vacuous, VACUOUS)).items()]


def unused_examples(tasks: Iterable[Task]) -> list[str]:
    """A heading and a line for each example that the statements show and no solver is given, if any."""
    lines = [f"  {task.task_id}: {printable(line)}" for task in tasks for line in left_out_examples(task)]
    return [f"Left out, {count(len(lines), 'example')}:", *lines] if lines else []


def name_unused_examples(tasks: Iterable[Task]) -> None:
    if lines := unused_examples(tasks):
        log.warning("%s", "\n".join(lines))


def with_runnable_examples(tasks: Sequence[Task], setup: JudgeSetup, origins: Iterable[str]) -> list[Task]:
    """An example that imports a missing package would fail every program, so it is named and left out."""
    importing = [(t, e) for t in tasks for e in t.examples if "import" in getattr(e.tests, "source", "")]
    if not importing:
        return list(tasks)
    with setup.open(origins) as judge:
        faults = judge.broken(
            Problem(**vars(replace(task, task_id=str(i))), tests=example.tests)
            for i, (task, example) in enumerate(importing)
        )
    unusable = []
    for i, verdict in faults.items():
        task, example = importing[int(i)]
        unusable.append((task.task_id, example))
        log.warning(
            "Left out, an example of %s (%s): %s", task.task_id, verdict.detail, printable(example.text)
        )
    return [
        replace(t, examples=tuple(e for e in t.examples if (t.task_id, e) not in unusable)) for t in tasks
    ]


def showing_all_tests(problems: Mapping[str, Problem]) -> list[str]:
    return [name for name, problem in problems.items() if not problem.hides_tests]


def hiding_tests(tasks: Sequence[Task], problems: Mapping[str, Problem], role: str = "problem") -> list[Task]:
    """The tasks that may count toward a gain or a training set: a lookup table passes the others."""
    shown = dict.fromkeys(showing_all_tests({task.task_id: problems[task.task_id] for task in tasks}))
    if shown and len(shown) == len(tasks):
        raise SelfshotError(
            f"Every {role} shows all its tests ({_some(list(shown))}), so a program that copies them passes "
            "and no gain can be shown: add tests that the statement lacks, or for MBPP put `{first_test}` "
            "for `{tests}` in `mbpp_template`."
        )
    if shown:
        log.warning(
            "Left out for showing all their tests, %s: %s", count(len(shown), role), _some(list(shown))
        )
    return [task for task in tasks if task.task_id not in shown]


def fitting(
    backend: Backend,
    tasks: Sequence[Task],
    screening: Screening,
    requests: Callable[[Task], Iterable[Request]],
    allowance: int = 0,
) -> list[Task]:
    """The tasks whose requests leave room to answer, besides `allowance` tokens for text not yet written."""
    backend.fetch()
    unfit = {task.task_id: None for task in tasks if not fits(backend, requests(task), allowance)}
    if unfit and (not screening.skip_unfit or len(unfit) == len(tasks)):
        offer = "set `skip_unfit=true` to leave them out" if len(unfit) < len(tasks) else "shorten the prompt"
        raise SelfshotError(
            f"{len(unfit)} of {len(tasks)} problems ({_some(list(unfit))}) do not fit the context of "
            f"{backend.settings.model} with the demonstration, thought or prompt that comes with them: "
            f"{offer}, or choose a model with a longer context."
        )
    if unfit:
        log.warning("%d problems are left out as too long: %s", len(unfit), _some(list(unfit)))
    kept = [task for task in tasks if task.task_id not in unfit]
    backend.check([request for task in kept[:1] for request in requests(task)])
    return kept


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:NAMED], "..."] if len(names) > NAMED else names)


def _problems(some: Sized) -> str:
    return count(len(some), "problem")

"""Find what is wrong with the problems, the sandbox or the model before any model time is spent."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from selfshot.cli.stages.trials import open_judge
from selfshot.errors import SelfshotError
from selfshot.fewshot.plan import Plan
from selfshot.files import read_records, write_records
from selfshot.judge import Verdict
from selfshot.problems import Problem
from selfshot.search.backends import open_generator
from selfshot.workflow.run import Run

log = logging.getLogger(__name__)

NAMED = 5  # broken problems on the console; the stage's output has them all


@dataclass(frozen=True)
class Broken:
    task_id: str
    verdict: Verdict


def find_broken(run: Run, problems: Mapping[str, Problem]) -> list[Broken]:
    with open_judge(run) as judge:
        broken = [Broken(*item) for item in judge.broken(list(problems.values())).items()]
    names = ", ".join(f"{one.task_id} ({one.verdict.detail or one.verdict.result})" for one in broken[:NAMED])
    if len(broken) == len(problems):
        raise SelfshotError(
            f"No problem has tests that its reference solution passes, for instance {names}: "
            "correct the tests, or the `python` and `import_paths` that they need."
        )
    if broken:
        fate = "are left out" if run.config["skip_broken"] else "stay in, unless you set skip_broken=true"
        more = ", ..." * (len(broken) > NAMED)
        log.warning(
            "%d problems have no tests or a failing reference, and %s: %s%s", len(broken), fate, names, more
        )
    return broken


def read_broken(run: Run) -> set[str]:
    """For any job downstream of the rule `preflight`."""
    return {one.task_id for one in read_records(Path(run.preflight / "broken.jsonl"), "broken", Broken)}


def usable_problems(run: Run) -> dict[str, Problem]:
    skipped = read_broken(run) if run.config["skip_broken"] else ()
    return {task: problem for task, problem in run.problems().items() if task not in skipped}


def references(run: Run, out: Path) -> None:
    write_records(out, "broken", find_broken(run, run.problems()))


def fetch(run: Run) -> None:
    open_generator(run.model).fetch()
    run.problems()  # they may be a data set on the hub


def fit(run: Run, out: Path) -> None:
    plan = Plan(run)
    template = plan.style.template()
    requests = [template.request(problem, plan.decodings.greedy) for problem in run.problems().values()]
    open_generator(run.model).fetch()
    open_generator(run.model).check(requests)
    write_records(out, "fit", [])

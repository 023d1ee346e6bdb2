"""The files that a user leaves `improve` with: the recipe, the prompt, and the programs."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from selfshot.analysis.exports import write_lines
from selfshot.experiments.improve.record import Improvement
from selfshot.files import write_json
from selfshot.models.backend import Backend
from selfshot.optimizers import verified
from selfshot.problems import ProblemSettings
from selfshot.problems.public import is_public
from selfshot.solvers.decode import Decode
from selfshot.solvers.deployed import Deployed
from selfshot.solvers.recipe_file import Origin, fingerprints, write_recipe


def export(run: Improvement, gains: Collection[str], origin: Origin, backend: Backend, folder: Path) -> None:
    """`gains` names the recipes that beat the baseline."""
    prompted, sent = run.exported
    raced = sorted({each.trial.task_id for each in run.raced})
    own, rated = (
        [replace(run.problems[n], task_id=n.partition("/")[2]) for n in names]
        for names in ((*raced, *run.found.problems), run.calibrated.problems)
    )
    training = fingerprints(own)
    seen = origin.training | training | fingerprints(rated)
    write_recipe(folder / "recipe.json", run.chosen, replace(origin, training=seen))
    deployed = Deployed.of(
        prompted.name, sent.template, backend, sent.decoding, own, run.problems[run.task_ids[0]]
    )
    earlier = set(run.prompt.selected_on if run.prompt else ()) - set(training.values())
    deployed = replace(
        deployed,
        input_set={key: key for key in sorted(earlier)} | origin.training | training,
        recommended=prompted.name in gains,
        added_tokens=run.added_tokens,
    )
    write_json(folder / "prompt.json", deployed)
    for name, arm in (("chosen", run.winner), ("baseline", run.baseline)):
        lines = ({"task_id": t.trial.task_id, "solution": "".join(t.programs)} for t in run.trials[arm.name])
        write_lines(folder / f"samples/{name}.jsonl", lines)


def export_verified(
    run: Improvement, source: ProblemSettings, export_test: bool | None, folder: Path
) -> None:
    """Both files are always written, so that neither can be left from an earlier run."""
    is_held_out = bool(run.raced) and not source.problem_split  # whichever split they were drawn from
    is_offered = export_test is None and not run.raced and Path(source.problems).expanduser().exists()
    training, test = list(run.raced), []
    for each in (each for each in run.tested if each.trial.task_id not in run.vacuous):
        problem = run.problems[each.trial.task_id]
        if problem.split in ("train", "validation") and not is_held_out:
            training.append(each)
        elif export_test or (is_offered and not problem.split and not is_public(problem)):
            test.append(each)
    baseline = run.recipes[0].solver
    assert isinstance(baseline, Decode)
    for name, trials in (("training", training), ("test", test)):
        write_lines(folder / f"verified/{name}.jsonl", verified.rows(trials, run.problems, baseline.template))

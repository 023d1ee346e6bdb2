"""The files that a user leaves `learn` with: the model and its card, the recipe, and the programs."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from selfshot.analysis.exports import write_lines
from selfshot.evaluation.record import by_recipe
from selfshot.experiments.learn.record import SEARCH, Learned
from selfshot.files import write_text, writing
from selfshot.optimizers import verified
from selfshot.optimizers.tune.settings import Tuning
from selfshot.solvers.recipe_file import Origin, fingerprints, write_recipe

ABSENT = {
    "model": "Nothing was trained: ../summary.txt says how to train on ../training.jsonl.\n",
    "adapter": "This run made no adapter: that takes `tuning: lora`, on local weights that are no adapter.\n",
}


def export_files(run: Learned, findings: Sequence[str], weights: Path | None, folder: Path) -> None:
    base, tasks = run.base, [*run.tasks.training, *run.tasks.validation]
    own = [replace(run.problems[task.task_id], task_id=task.task_id.partition("/")[2]) for task in tasks]
    # A relative folder would be looked for beside the recipe, where "./model" is the trained one.
    is_folder = not base.base_url and Path(base.model).is_dir()
    model = str(Path(base.model).absolute()) if is_folder else base.model
    origin = Origin(model, base.revision, bool(base.base_url), fingerprints(own), base.account)
    if run.history.is_gain:
        origin = replace(origin, model="./model", revision=None)
    write_recipe(folder / "recipe.json", run.calibrated.of(run.recipes[0]), origin)
    rows = (
        verified.row(run.problems[p.task_id].task, p.program.rstrip(), run.search.template)
        for p in run.programs
    )
    write_lines(folder / "training.jsonl", filter(None, rows))
    for name, trials in (("baseline", run.tests[0]), ("chosen", run.tests[-1])):
        searched = by_recipe(trials, run.provenance.problem_hashes)[SEARCH]
        lines = ({"task_id": each.trial.task_id, "solution": "".join(each.programs)} for each in searched)
        write_lines(folder / f"samples/{name}.jsonl", lines)
    for name, text in ABSENT.items():
        with writing(folder / name):
            shutil.rmtree(folder / name, ignore_errors=True)
            if weights and (weights / name).is_dir():
                shutil.copytree(weights / name, folder / name, copy_function=_link)
                text = _card(run, findings, "peft" if name == "adapter" else "transformers")
        write_text(folder / name / "README.md", text)


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)


def _card(run: Learned, findings: Sequence[str], library: str) -> str:
    base, known = run.base, run.provenance
    tuning = Tuning.of(known.configuration)
    metadata: dict[str, object] = {"library_name": library, "pipeline_tag": "text-generation"}
    metadata |= {} if Path(base.model).is_dir() else {"base_model": base.model}  # the hub refuses a path
    lora = f"LoRA of rank {tuning.lora_rank}, scaled by {tuning.lora_scale:g} after training"
    method = lora if tuning.tuning == "lora" else "All weights"
    parts = [
        f"---\n{yaml.safe_dump(metadata)}---",
        f"# {Path(base.model).name}, trained on its own verified programs",
        f"selfshot {known.versions['selfshot']} trained {base.model} (revision {base.revision}) on "
        f"{len(run.programs)} programs for {len({each.task_id for each in run.programs})} problems, found by "
        f"round {run.history.best}. The model wrote each program, and each passed all its tests. "
        f"{method}, {tuning.tune_epochs} epochs, a learning rate of {tuning.rate:g}, {tuning.tune_batch} "
        "problems in a step, with the loss on the answer alone. The base model's licence applies.",
        f"## Results on {known.problems}",
        *findings,
        "## Prompt",
        "\n".join(f"    {line}" for line in run.search.template.text.splitlines()) or "The problem alone.",
    ]
    return "\n\n".join(part.strip("\n") for part in parts) + "\n"

"""How busy presets/paper.yaml keeps eight GPUs, worked out from its job sizes. It needs no model and no GPU.

Trials are sharded by the workflow's own code. A search costs one unit, or none where an earlier stage
has stored it. Abridging keeps as many problems as it did in the paper.
"""

from pathlib import Path

from selfshot.experiments.fewshot import held_out, ranking, split
from selfshot.experiments.fewshot.decodings import decoded
from selfshot.experiments.fewshot.stages import FewShotPlan
from selfshot.solvers.prompts import Demonstration
from selfshot.workflow import config
from selfshot.workflow.run import Run
from selfshot.workflow.sharing import Shard

GPUS, SOLVED = 8, 37


def stages(run):
    """Each stage's jobs, as sets of requests."""
    plan, tasks = FewShotPlan(run), [problem.task for problem in run.problems.load().values()]
    chosen = split.choose([task.task_id for task in tasks[:SOLVED]], None, None, abridged=True)
    inputs, plain, shards = chosen.inputs(tasks), plan.style.template(), run.running.shards
    prompts = [  # the last of each problem stands for its reference solution
        Demonstration(f"{task.task_id}-{n}", task.task_id, "", f"{task.prompt}# {n}\n")
        for task in inputs
        for n in range(plan.rule.count + 1)
    ]
    shown = {role: (prompts[n],) for n, role in enumerate(held_out.PAPER)} | {"none": ()}

    def jobs(pairs, by_recipe=False):
        shares = (Shard(n, shards).trials(pairs, by_recipe=by_recipe) for n in range(shards))
        return [{recipe.solver.request(task) for recipe, task in share} for share in shares]

    return {
        "abridge": jobs([pair for d in plan.strategies for pair in decoded("none", plain, d, tasks)]),
        "generate": jobs(decoded("none", plain, plan.generating, inputs)),
        "evaluate": jobs(
            ranking.pairwise([*prompts, None], inputs, plan.style, plan.testing), by_recipe=True
        ),
        "held_out": jobs(held_out.trials(held_out.PAPER, shown, chosen, tasks, plan.style, plan.testing)),
    }


def main():
    settings = config.load(Path(__file__).parents[1] / "presets/paper.yaml")
    run = Run(settings | {"revision": "0" * 40, "shards": GPUS})  # so that the hub is not asked
    stored, work, wall = set(), 0, 0
    print("| Stage | Jobs | New searches | Smallest job | Largest job | Utilisation |\n|" + " --- |" * 6)
    for name, jobs in stages(run).items():
        sizes = [len(job - stored) for job in jobs]
        stored.update(*jobs)
        cards = [0] * GPUS
        for size in sizes:
            cards[cards.index(min(cards))] += size
        work, wall = work + sum(sizes), wall + max(cards)
        busy = f"{sum(sizes) / (GPUS * max(cards)):.0%}" if sum(sizes) else "from the store"
        print(f"| `{name}` | {len(jobs)} | {sum(sizes)} | {min(sizes)} | {max(sizes)} | {busy} |")
    print(f"| all | | {work} | | | {work / (GPUS * wall):.0%} |")


if __name__ == "__main__":
    main()

# What the rules share: their folders, their commands, and what each kind of job asks for.

import re

from selfshot.workflow.publication import CHECKSUMS, folder_of

WORK, RESULTS = LAUNCH.work, LAUNCH.results
ENVIRONMENT = "../envs/selfshot.yaml"
RUN = LAUNCH.command("run", "{wildcards.key}")
RUN_SHARD = LAUNCH.command("run", "{wildcards.key}", "{wildcards.shard}")
JUDGE_SHARD = LAUNCH.command("validate", "{wildcards.key}", "{wildcards.shard}")

after, published, of_stage = LAUNCH.after, LAUNCH.files, LAUNCH.of_stage
any_result = "|".join(re.escape(name) for target in CATALOGUE.targets.values() for name in target.files)


wildcard_constraints:
    key=r"[0-9a-f]+",
    shard=r"\d+",
    stage=r"\w+",


def output_in(folder, name):
    return directory(str(folder / name)) if name.endswith("/") else folder / name


def rendered(target):
    names = (*CATALOGUE.targets[target].files, CHECKSUMS)
    return [output_in(WORK / f"render_{target}-{{key}}", name) for name in names]


def copied(target):
    files = [output_in(folder_of(target, RESULTS), name) for name in CATALOGUE.targets[target].files]
    shown = (".csv", ".png", ".html", ".txt")
    return [report(f, category=target) if str(f).endswith(shown) else f for f in files]


def placed(gpus):
    """SLURM's partition and kind of GPU, for a job that has one."""

    def slurm(resource, value):
        return lambda wildcards: value if gpus(wildcards) else LAUNCH.usual(resource)

    given = dict(slurm_partition=LAUNCH.running.gpu_partition, gpu_model=LAUNCH.running.gpu_model)
    return {resource: slurm(resource, value) for resource, value in given.items() if value}


def if_halving(amount, otherwise):
    is_halving = of_run(lambda run: str(run.given("selection")).lower() == "halving")
    return lambda wildcards: amount(wildcards) if is_halving(wildcards) else otherwise


def of_run(amount):
    return of_stage(lambda stage: amount(stage.plan.run))


def of_model(amount):
    return of_stage(lambda stage: amount(stage.model.settings))


# A ranker trains here, wherever the model runs.
training_gpus = of_model(lambda model: int(model.device == "cuda"))
training_threads = of_model(lambda model: model.threads)
model_gpus = of_model(lambda model: int(model.device == "cuda" and not model.base_url))
model_threads = of_stage(
    lambda stage: 1 if (model := stage.model.settings).base_url else model.threads * stage.workers
)
judge_threads = of_run(lambda run: run.judging(run.running.shards)[0])
all_judge_threads = of_run(lambda run: run.judging(1)[0])  # for a stage of one job


def solver_threads(wildcards):
    """A solver runs examples while it searches."""
    return max(model_threads(wildcards), judge_threads(wildcards))


def for_workers(memory):
    """Each of a job's processes holds the model."""
    return dict(mem_mb=of_stage(lambda stage: memory(stage.plan.run, stage.workers)))


SMALL = dict(mem_mb=LAUNCH.running.job_memory_mb, runtime=30)  # short, but it may hold every test
LONG = dict(
    mem_mb=of_run(lambda run: run.running.job_memory_mb), runtime=of_run(lambda run: run.running.job_minutes)
)
JUDGING = LONG | dict(mem_mb=of_run(lambda run: run.judging(run.running.shards)[1]))
ALL_JUDGING = LONG | dict(mem_mb=of_run(lambda run: run.judging(1)[1]))
TRAINING = LONG | placed(training_gpus)
# A server is a resource, so that `concurrency` bounds the whole run's requests. So is a model in memory.
HOLDS = dict(
    server=of_model(lambda model: int(bool(model.base_url))),
    model=of_model(lambda model: int(not model.base_url)),
)
MODEL = (
    LONG | HOLDS | placed(model_gpus) | for_workers(lambda run, workers: workers * run.running.job_memory_mb)
)
SOLVING = MODEL | for_workers(lambda run, workers: run.judging(run.running.shards, workers)[1])
RANKING = (
    LONG | {name: if_halving(amount, 0) for name, amount in HOLDS.items()} | placed(if_halving(model_gpus, 0))
)

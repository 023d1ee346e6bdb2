# What each kind of job asks for. A server is a resource, so that `concurrency` bounds the whole run's requests.

RUN = PLANS.run


def job_kinds(run):
    """Each of a study's runs has its own, since one may be served and the next on a GPU."""
    running, on_cuda = run.running, run.backend.settings.device == "cuda"
    slurm = dict(slurm_partition=running.gpu_partition, gpu_model=running.gpu_model)
    placed = {name: value for name, value in slurm.items() if value and on_cuda}

    small = dict(mem_mb=running.job_memory_mb, runtime=30)  # short, but it may hold every test
    long = small | dict(runtime=running.job_minutes)
    judging = long | launch.judging(run, running.shards)
    ranker = long | dict(threads=run.backend.settings.threads, gpu=int(on_cuda)) | placed
    served = long | dict(threads=1, gpu=0, server=1)
    model = served if run.backend.capabilities.remote else ranker | dict(server=0, model=1)
    return dict(
        small=small,
        download=small,  # runs where Snakemake does, which has a network
        judge=long | launch.judging(run, 1),  # a stage of one job
        shard_judge=judging,
        ranker=ranker,
        model=model,
        solver=model | judging | dict(threads=max(model["threads"], judging["threads"])),  # it runs examples
        selection=model if str(run.given("selection")).lower() == "halving" else small,
    )


KINDS = job_kinds(RUN)
# One rule judges for all of a study's runs, so it asks for the most that any needs.
EACH_JUDGING = [job_kinds(run)["shard_judge"] for run in (RUN, *RUN.variants.values())]
JUDGING = {name: max(own[name] for own in EACH_JUDGING) for name in EACH_JUDGING[0]}

# Each stage's kind of job, by its name. rules/stages.smk makes a rule of each.
RULES = dict(preflight="judge")

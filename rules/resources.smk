# What each kind of job asks for. A server is a resource, so that `concurrency` bounds the whole run's requests.

RUN = PLANS.run
GPU = int(RUN.backend.settings.device == "cuda")
SERVED = RUN.backend.capabilities.remote
SLURM = dict(slurm_partition=RUN.running.gpu_partition, gpu_model=RUN.running.gpu_model)
ON_GPU = {name: value for name, value in SLURM.items() if value}

SMALL_JOB = dict(mem_mb=RUN.running.job_memory_mb, runtime=30)  # short, but it may hold every test
LONG_JOB = SMALL_JOB | dict(runtime=RUN.running.job_minutes)
JUDGE_JOB = LONG_JOB | launch.judging(RUN, 1)  # a stage of one job
SHARD_JUDGE_JOB = LONG_JOB | launch.judging(RUN, RUN.running.shards)
RANKER_JOB = LONG_JOB | dict(threads=RUN.backend.settings.threads, gpu=GPU) | (ON_GPU if GPU else {})
MODEL_JOB = LONG_JOB | dict(threads=1, gpu=0, server=1) if SERVED else RANKER_JOB | dict(server=0, model=1)
SOLVER_JOB = MODEL_JOB | SHARD_JUDGE_JOB  # it runs examples too
SOLVER_JOB["threads"] = max(MODEL_JOB["threads"], SHARD_JUDGE_JOB["threads"])
DOWNLOAD_JOB = dict(SMALL_JOB)  # runs where Snakemake does, which has a network

# Each stage's resources, by its name. rules/stages.smk makes a rule of each.
RULES = dict(preflight=JUDGE_JOB)

# What each kind of job asks for. A server is a resource, so that `concurrency` bounds the whole run's requests.

RUN = PLANS.run
GPU = int(RUN.backend.settings.device == "cuda")
SERVED = RUN.backend.capabilities.remote

SMALL_JOB = dict(mem_mb=RUN.running.job_memory_mb, runtime=30)  # short, but it may hold every test
LONG_JOB = SMALL_JOB | dict(runtime=RUN.running.job_minutes)
JUDGE_JOB = LONG_JOB | dict(mem_mb=LONG_JOB["mem_mb"] + RUN.judge.settings.memory_limit_mb)
MODEL_JOB = LONG_JOB | dict(gpu=0 if SERVED else GPU, server=int(SERVED))
SOLVER_JOB = MODEL_JOB | dict(mem_mb=JUDGE_JOB["mem_mb"])  # it runs examples too
RANKER_JOB = LONG_JOB | dict(gpu=GPU)
DOWNLOAD_JOB = dict(SMALL_JOB)  # runs where Snakemake does, which has a network

# Each stage's resources, by its name. rules/stages.smk makes a rule of each.
RULES = dict(preflight=JUDGE_JOB)

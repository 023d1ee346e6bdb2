# Snakemake reads this by itself, for every run of the workflow.
rerun-incomplete: true  # finish what a killed run left
logger: selfshot  # one line for each job, and one sentence for a failure
scheduler: greedy  # jobs of a stage are alike, so a solver has nothing to gain
quiet: [host, reason]  # a reason lists dozens of files; `--quiet host` brings reasons back

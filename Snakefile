# selfshot's experiments. Targets: all (the default), improve, extended, sweep, greedy, brainstorm, study, fetch.

from snakemake.utils import min_version

from selfshot.experiments.catalogue import PLANNERS, PROPERTIES
from selfshot.workflow import launch

min_version("9.19")

PLANS = launch.start(workflow, config, PROPERTIES, PLANNERS)
shell.prefix(launch.shell_prefix(workflow))


envvars:
    "SELFSHOT_RUN",
    "SELFSHOT_SECRETS",


include: "rules/resources.smk"
include: "rules/fewshot.smk"
include: "rules/brainstorm.smk"
include: "rules/improve.smk"
include: "rules/study.smk"
include: "rules/stages.smk"


rule all:
    """The few-shot experiment, or with `prompts` their scores."""
    default_target: True
    input:
        launch.published(PLANS, *(["prompts"] if RUN.given("prompts") else ["fewshot", "default"])),


rule improve:
    """Race recipes on training problems, and test the winner against greedy decoding."""
    input:
        launch.published(PLANS, "improve"),


rule extended:
    """The few-shot experiment and its costlier extras."""
    input:
        launch.published(PLANS, "fewshot", "default"),
        launch.published(PLANS, "fewshot", "extended"),


rule sweep:
    """Accuracy against cost, over `sweep_quotas` and `sweep_distances`."""
    input:
        launch.published(PLANS, "sweep"),


rule greedy:
    """Plain greedy pass@1 on the whole benchmark."""
    input:
        launch.published(PLANS, "greedy"),


rule brainstorm:
    """The BRAINSTORM experiment."""
    input:
        launch.published(PLANS, "brainstorm"),


rule study:
    """One experiment on every model, problem set and seed of a grid."""
    input:
        launch.published(PLANS, "study"),


onstart:
    launch.stop_promptly(workflow)  # again, since the scheduler has set its own handler


onsuccess:
    launch.finish(workflow, PLANS)

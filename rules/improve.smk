# Choose a recipe on training problems, and test it once. The functions are in experiments/improve/stages.py.


rule improve_split:
    """Check the problems, and split them into training and test."""
    output:
        WORK / "improve_split-{key}/improve_split.jsonl",
    log:
        WORK / "improve_split-{key}/job.log",
    benchmark:
        WORK / "improve_split-{key}/job.tsv"
    conda:
        ENVIRONMENT
    threads: all_judge_threads
    resources:
        **ALL_JUDGING,
        gpu=0,
    shell:
        RUN


rule improve_prompts:
    """Make prompts from training problems: demonstrations, and a rewritten instruction."""
    input:
        after("improve_split"),
    output:
        WORK / "improve_prompts-{key}/improve_prompts.jsonl",
    log:
        WORK / "improve_prompts-{key}/job.log",
    benchmark:
        WORK / "improve_prompts-{key}/job.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN


rule improve_pilot:
    """Race every recipe on a few training problems."""
    input:
        after("improve_split", "improve_prompts"),
    output:
        WORK / "improve_pilot-{key}/outcomes-{shard}.jsonl",
    log:
        WORK / "improve_pilot-{key}/job-{shard}.log",
    benchmark:
        WORK / "improve_pilot-{key}/job-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN_SHARD


rule validate_improve_pilot:
    """Judge the pilot's programs on the hidden tests."""
    input:
        rules.improve_pilot.output,
    output:
        WORK / "improve_pilot-{key}/verdicts-{shard}.jsonl",
    log:
        WORK / "improve_pilot-{key}/validate-{shard}.log",
    benchmark:
        WORK / "improve_pilot-{key}/validate-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: judge_threads
    resources:
        **JUDGING,
        gpu=0,
    shell:
        JUDGE_SHARD


rule improve_final:
    """Race the recipes that are not clearly behind on more training problems."""
    input:
        after("improve_split", "improve_prompts", "validate_improve_pilot"),
    output:
        WORK / "improve_final-{key}/outcomes-{shard}.jsonl",
    log:
        WORK / "improve_final-{key}/job-{shard}.log",
    benchmark:
        WORK / "improve_final-{key}/job-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN_SHARD


rule validate_improve_final:
    """Judge the final's programs on the hidden tests."""
    input:
        rules.improve_final.output,
    output:
        WORK / "improve_final-{key}/verdicts-{shard}.jsonl",
    log:
        WORK / "improve_final-{key}/validate-{shard}.log",
    benchmark:
        WORK / "improve_final-{key}/validate-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: judge_threads
    resources:
        **JUDGING,
        gpu=0,
    shell:
        JUDGE_SHARD


rule improve_choose:
    """Choose the recipe, and size its quota."""
    input:
        after("improve_prompts", "validate_improve_pilot", "validate_improve_final"),
    output:
        WORK / "improve_choose-{key}/improve_choose.jsonl",
    log:
        WORK / "improve_choose-{key}/job.log",
    conda:
        ENVIRONMENT
    resources:
        **SMALL,
        gpu=0,
    shell:
        RUN


rule improve_confidence:
    """Learn how likely the winner's passing programs are to be right."""
    input:
        after("improve_split", "improve_prompts", "improve_choose"),
    output:
        WORK / "improve_confidence-{key}/improve_confidence.jsonl",
    log:
        WORK / "improve_confidence-{key}/job.log",
    benchmark:
        WORK / "improve_confidence-{key}/job.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN


rule improve_test:
    """Solve the test problems with the chosen recipe and the baselines."""
    input:
        after("improve_split", "improve_prompts", "improve_choose", "improve_confidence"),
    output:
        WORK / "improve_test-{key}/outcomes-{shard}.jsonl",
    log:
        WORK / "improve_test-{key}/job-{shard}.log",
    benchmark:
        WORK / "improve_test-{key}/job-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN_SHARD


rule validate_improve_test:
    """Judge the test problems' programs on the hidden tests."""
    input:
        rules.improve_test.output,
    output:
        WORK / "improve_test-{key}/verdicts-{shard}.jsonl",
    log:
        WORK / "improve_test-{key}/validate-{shard}.log",
    benchmark:
        WORK / "improve_test-{key}/validate-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: judge_threads
    resources:
        **JUDGING,
        gpu=0,
    shell:
        JUDGE_SHARD


rule render_improve:
    """Make the report, the recipe and the verified programs."""
    input:
        after(
            "improve_split",
            "improve_prompts",
            "improve_choose",
            "improve_confidence",
            "validate_improve_pilot",
            "validate_improve_final",
            "validate_improve_test",
        ),
    output:
        rendered("improve"),
    log:
        WORK / "render_improve-{key}/job.log",
    conda:
        ENVIRONMENT
    resources:
        **SMALL,
        gpu=0,
    shell:
        RUN


rule improve:
    """Race recipes on training problems, and test the winner against greedy decoding."""
    input:
        published("improve"),

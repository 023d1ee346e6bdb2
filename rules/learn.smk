# Train the model on its own verified programs. The functions are in experiments/learn/stages.py.
# Each round goes from learn_search to validate_learn_validation, under keys of its own. Once validation has
# stopped gaining, the jobs of later rounds do nothing.

tuning_gpus = of_stage(lambda stage: stage.plan.gpus)
MERGING = LONG | HOLDS | dict(mem_mb=of_stage(lambda stage: stage.plan.memory_mb))
TUNING = MERGING | placed(tuning_gpus)


rule learn_split:
    """Check the problems, and split them into training, validation and test."""
    output:
        WORK / "learn_split-{key}/learn_split.jsonl",
    log:
        WORK / "learn_split-{key}/job.log",
    benchmark:
        WORK / "learn_split-{key}/job.tsv"
    conda:
        ENVIRONMENT
    threads: all_judge_threads
    resources:
        **ALL_JUDGING,
        gpu=0,
    shell:
        RUN


rule learn_search:
    """Search the unsolved training problems with the latest model."""
    input:
        after("learn_split", "learn_set", "learn_train", "validate_learn_validation"),
    output:
        WORK / "learn_search-{key}/outcomes-{shard}.jsonl",
    log:
        WORK / "learn_search-{key}/job-{shard}.log",
    benchmark:
        WORK / "learn_search-{key}/job-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN_SHARD


rule validate_learn_search:
    """Verify a round's programs on all their tests."""
    input:
        rules.learn_search.output,
    output:
        WORK / "learn_search-{key}/verdicts-{shard}.jsonl",
    log:
        WORK / "learn_search-{key}/validate-{shard}.log",
    benchmark:
        WORK / "learn_search-{key}/validate-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: judge_threads
    resources:
        **JUDGING,
        gpu=0,
    shell:
        JUDGE_SHARD


rule learn_set:
    """Add a round's distinct verified programs to the training set."""
    input:
        after("learn_set", "validate_learn_search"),
    output:
        WORK / "learn_set-{key}/learn_set.jsonl",
    log:
        WORK / "learn_set-{key}/job.log",
    benchmark:
        WORK / "learn_set-{key}/job.tsv"
    conda:
        ENVIRONMENT
    threads: all_judge_threads
    resources:
        **ALL_JUDGING,
        gpu=0,
    shell:
        RUN


rule learn_train:
    """Train the untrained model on the set."""
    input:
        after("learn_split", "learn_set"),
    output:
        WORK / "learn_train-{key}/done.jsonl",
    log:
        WORK / "learn_train-{key}/job.log",
    benchmark:
        WORK / "learn_train-{key}/job.tsv"
    conda:
        ENVIRONMENT
    threads: of_stage(lambda stage: stage.plan.threads)
    resources:
        **TUNING,
        gpu=tuning_gpus,
    shell:
        RUN


rule learn_validation:
    """Solve the validation problems with a round's model, or the untrained one."""
    input:
        after("learn_split", "learn_train"),
    output:
        WORK / "learn_validation-{key}/outcomes-{shard}.jsonl",
    log:
        WORK / "learn_validation-{key}/job-{shard}.log",
    benchmark:
        WORK / "learn_validation-{key}/job-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN_SHARD


rule validate_learn_validation:
    """Judge the validation problems' programs on the hidden tests."""
    input:
        rules.learn_validation.output,
    output:
        WORK / "learn_validation-{key}/verdicts-{shard}.jsonl",
    log:
        WORK / "learn_validation-{key}/validate-{shard}.log",
    benchmark:
        WORK / "learn_validation-{key}/validate-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: judge_threads
    resources:
        **JUDGING,
        gpu=0,
    shell:
        JUDGE_SHARD


rule learn_export:
    """Choose the round, and merge its weights."""
    input:
        after("learn_train", "validate_learn_validation"),
    output:
        WORK / "learn_export-{key}/done.jsonl",
    log:
        WORK / "learn_export-{key}/job.log",
    benchmark:
        WORK / "learn_export-{key}/job.tsv"
    conda:
        ENVIRONMENT
    resources:
        **MERGING,
        gpu=0,
    shell:
        RUN


rule learn_confidence:
    """Learn how likely the recommended model's passing programs are to be right."""
    input:
        after("learn_split", "validate_learn_search", "learn_train", "validate_learn_validation"),
    output:
        WORK / "learn_confidence-{key}/learn_confidence.jsonl",
    log:
        WORK / "learn_confidence-{key}/job.log",
    benchmark:
        WORK / "learn_confidence-{key}/job.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN


rule learn_test:
    """Solve the test problems with the untrained or the trained model."""
    input:
        after("learn_split", "learn_set", "learn_export", "learn_confidence"),
    output:
        WORK / "learn_test-{key}/outcomes-{shard}.jsonl",
    log:
        WORK / "learn_test-{key}/job-{shard}.log",
    benchmark:
        WORK / "learn_test-{key}/job-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN_SHARD


rule validate_learn_test:
    """Judge the test problems' programs on the hidden tests."""
    input:
        rules.learn_test.output,
    output:
        WORK / "learn_test-{key}/verdicts-{shard}.jsonl",
    log:
        WORK / "learn_test-{key}/validate-{shard}.log",
    benchmark:
        WORK / "learn_test-{key}/validate-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: judge_threads
    resources:
        **JUDGING,
        gpu=0,
    shell:
        JUDGE_SHARD


rule learn_second_split:
    """Check the second problem set."""
    output:
        WORK / "learn_second_split-{key}/learn_second_split.jsonl",
    log:
        WORK / "learn_second_split-{key}/job.log",
    benchmark:
        WORK / "learn_second_split-{key}/job.tsv"
    conda:
        ENVIRONMENT
    threads: all_judge_threads
    resources:
        **ALL_JUDGING,
        gpu=0,
    shell:
        RUN


rule learn_second:
    """Solve the second set greedily with the untrained or the trained model."""
    input:
        after("learn_second_split", "learn_export"),
    output:
        WORK / "learn_second-{key}/outcomes-{shard}.jsonl",
    log:
        WORK / "learn_second-{key}/job-{shard}.log",
    benchmark:
        WORK / "learn_second-{key}/job-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: solver_threads
    resources:
        **SOLVING,
        gpu=model_gpus,
    shell:
        RUN_SHARD


rule validate_learn_second:
    """Judge the second set's programs on the hidden tests."""
    input:
        rules.learn_second.output,
    output:
        WORK / "learn_second-{key}/verdicts-{shard}.jsonl",
    log:
        WORK / "learn_second-{key}/validate-{shard}.log",
    benchmark:
        WORK / "learn_second-{key}/validate-{shard}.tsv"
    conda:
        ENVIRONMENT
    threads: judge_threads
    resources:
        **JUDGING,
        gpu=0,
    shell:
        JUDGE_SHARD


rule render_learn:
    """Make the report, the recipe and the model's card."""
    input:
        after(
            "learn_split",
            "validate_learn_search",
            "learn_set",
            "validate_learn_validation",
            "learn_export",
            "learn_confidence",
            "validate_learn_test",
            "validate_learn_second",
        ),
    output:
        rendered("learn"),
    log:
        WORK / "render_learn-{key}/job.log",
    benchmark:
        WORK / "render_learn-{key}/job.tsv"
    conda:
        ENVIRONMENT
    resources:
        **SMALL,
        gpu=0,
    shell:
        RUN


rule learn:
    """Train the model on its own verified programs, and test it against the untrained one."""
    input:
        published("learn"),

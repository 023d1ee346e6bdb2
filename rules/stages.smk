# A stage knows its name, inputs and outputs, so one template serves them all.

ANY_STAGE = f"{RUN.intermediates}/{{stage}}-{{key}}"


wildcard_constraints:
    shard=r"\d+",
    stage=r"\w+",
    key=r"[0-9a-f]+",


for rule_name, stage in [(name, stage) for name, stage in PLANS.rules.items() if stage.name in RULES]:
    kind = RULES[stage.name]
    needs = job_kinds(stage.plan.run)[kind]

    rule:
        name:
            rule_name
        input:
            stage.inputs,
        output:
            stage.outputs,
        log:
            f"{stage.folder}/{stage.job}.log",
        benchmark:
            f"{stage.folder}/{stage.job}.benchmark.tsv"
        priority: int(kind == "download")
        localrule: kind == "download"
        conda:
            "../envs/selfshot.yaml"
        threads: needs.get("threads", 1)
        resources:
            **launch.resources(needs),
        params:
            folder=lambda _, stage=stage: stage.folder.name,
            part=lambda wildcards: wildcards.get("shard", "0"),
        message:
            launch.message(stage)
        shell:
            "selfshot stage {params.folder} run --part {params.part} --log {log:q}"


rule validate:
    """Judge the programs of any stage on the hidden tests."""
    input:
        f"{ANY_STAGE}/outcomes-{{shard}}.jsonl",
    output:
        f"{ANY_STAGE}/verdicts-{{shard}}.jsonl",
    log:
        f"{ANY_STAGE}/validate-{{shard}}.log",
    benchmark:
        f"{ANY_STAGE}/validate-{{shard}}.benchmark.tsv"
    conda:
        "../envs/selfshot.yaml"
    threads: JUDGING["threads"]
    resources:
        **launch.resources(JUDGING),
    message:
        "Judging the samples of {wildcards.stage} (part {wildcards.shard})"
    shell:
        "selfshot stage {wildcards.stage}-{wildcards.key} validate --part {wildcards.shard} --log {log:q}"


rule problem_samples:
    """One problem's samples and verdicts in any stage, made only when asked for."""
    input:
        expand(f"{ANY_STAGE}/verdicts-{{shard}}.jsonl", shard=range(RUN.running.shards), allow_missing=True),
    output:
        f"{ANY_STAGE}/problems/{{task}}.jsonl",
    log:
        f"{ANY_STAGE}/problems/{{task}}.log",
    conda:
        "../envs/selfshot.yaml"
    resources:
        **KINDS["small"],
    shell:
        "selfshot stage {wildcards.stage}-{wildcards.key} extract --part={wildcards.task:q} --log {log:q}"


rule fetch:
    """Download the model and the problems, for compute nodes without a network."""
    log:
        f"{RUN.intermediates}/fetch.log",
    localrule: True
    conda:
        "../envs/selfshot.yaml"
    params:
        folder=launch.wanted(PLANS, "fetch", "fetch", lambda stage: stage.folder.name),
    shell:
        "selfshot stage {params.folder} run --log {log:q}"


for stage in PLANS.reports:

    rule:
        name:
            f"publish_{stage.target}"
        input:
            stage.files,
        output:
            [report(path, category=stage.target) if stage.shows(path) else path for path in stage.copies],
            str(stage.stamp),
        log:
            f"{stage.folder}/publish.log",
        localrule: True
        conda:
            "../envs/selfshot.yaml"
        params:
            folder=lambda _, stage=stage: stage.folder.name,
        message:
            f"Publishing the results in {stage.destination}"
        shell:
            "selfshot stage {params.folder} publish --log {log:q}"

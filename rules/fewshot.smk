# The few-shot experiment. After each stage that solves problems, the rule `validate` judges its samples.

RULES |= dict(
    preflight_splits=JUDGE_JOB,
    fit=DOWNLOAD_JOB,
    abridge=MODEL_JOB,  # every problem without a prompt (the paper's section 4.1)
    by_examples=JUDGE_JOB,  # greedy against choosing by examples, from those searches
    split=SMALL_JOB,
    generate=MODEL_JOB,  # search the input problems (4.2), then validate (4.3)
    select=SMALL_JOB,  # the first distinct correct samples (4.3)
    evaluate=MODEL_JOB,  # each candidate on the other input problems (4.4)
    rank=MODEL_JOB if str(RUN.given("selection")).lower() == "halving" else SMALL_JOB,
    finalists=SMALL_JOB,
    held_out=MODEL_JOB,  # the winner and its rivals on unseen problems (4.5)
    ablation=SMALL_JOB,  # the ranking on subsets of the input set (4.7)
    tree=MODEL_JOB,
    render_default=SMALL_JOB,
    extras=MODEL_JOB,
    render_extended=SMALL_JOB,
)

for name in ["prompts", "sweep", "greedy"]:
    RULES |= {f"fit_{name}": DOWNLOAD_JOB, f"score_{name}": MODEL_JOB, f"render_{name}": SMALL_JOB}

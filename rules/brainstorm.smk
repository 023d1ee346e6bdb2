# BRAINSTORM. After each stage that writes programs, the rule `validate` judges them.

RULES |= dict(
    fetch_ranker=DOWNLOAD_JOB,
    brainstorm_split=JUDGE_JOB,
    brainstorm_think=MODEL_JOB,
    brainstorm_label=MODEL_JOB,
    brainstorm_dataset=SMALL_JOB,
    brainstorm_train=RANKER_JOB,
    brainstorm_rank=RANKER_JOB,
    brainstorm_baselines=MODEL_JOB,
    brainstorm_final=MODEL_JOB,
    render_brainstorm=SMALL_JOB,
)

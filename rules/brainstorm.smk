# BRAINSTORM. After each stage that writes programs, the rule `validate` judges them.

RULES |= dict(
    fetch_ranker="download",
    brainstorm_split="judge",
    brainstorm_think="model",
    brainstorm_label="model",
    brainstorm_dataset="small",
    brainstorm_train="ranker",
    brainstorm_rank="ranker",
    brainstorm_baselines="model",
    brainstorm_final="model",
    render_brainstorm="small",
)

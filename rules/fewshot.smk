# The few-shot experiment. After each stage that solves problems, the rule `validate` judges its samples.

RULES |= dict(
    preflight_splits="judge",
    fit="download",
    abridge="model",  # every problem without a prompt (the paper's section 4.1)
    by_examples="judge",  # greedy against choosing by examples, from those searches
    split="small",
    generate="model",  # search the input problems (4.2), then validate (4.3)
    select="small",  # the first distinct correct samples (4.3)
    evaluate="model",  # each candidate on the other input problems (4.4)
    rank="selection",  # halving calls the model
    finalists="small",
    held_out="model",  # the winner and its rivals on unseen problems (4.5)
    ablation="small",  # the ranking on subsets of the input set (4.7)
    tree="model",
    render_default="small",
    extras="model",
    render_extended="small",
)

for name in ["prompts", "sweep", "greedy"]:
    RULES |= {f"fit_{name}": "download", f"score_{name}": "model", f"render_{name}": "small"}

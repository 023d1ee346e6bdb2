# The paper's APPS experiment (Table 2). It needs the `datasets` extra, a key in $OPENAI_API_KEY,
# and a GPU for the ranker. The paper does not give the numbers marked "ours".
problems: APPS  # the unpacked archive of its authors, with train/ and test/
train_problems: ["hf:deepmind/code_contests"]
source_filter: true  # drops Codewars, and keeps what CodeContests has of Codeforces, AtCoder and CodeChef

base_url: https://api.openai.com/v1
model: gpt-6-luna  # the paper's ChatGPT is retired
request_options: {max_tokens: null, max_completion_tokens: max_tokens, reasoning_effort: none}
token_budget: 10000000  # a guard: the whole experiment costs far more, so raise it knowingly
brainstorm_temperature: 0.8
brainstorm_top_p: 0.95
programs_per_method: 200
thoughts: 20  # ours
thoughts_kept: 10  # ours
programs_per_thought: 1  # ours
thought_tokens: 768  # ours
program_tokens: 1024  # ours

device: cuda
ranker: xlnet/xlnet-large-cased
ranker_epochs: 8
ranker_batch_size: 32
ranker_learning_rate: 1.0e-5
ranker_k: 10  # ours: the kept thoughts have 10 labelling programs; the paper's 100 needs `programs_per_thought: 10`
ranker_max_tokens: 2048  # ours

shards: 16
job_memory_mb: 32000
job_minutes: 2880

# The settings that most runs change, at their defaults. docs/configuration.md lists them all.
# Change one here, with `--config quota=500`, or in a file of your own with `--configfile`.

# A name on the Hugging Face hub, or a folder. For a served model, also set base_url.
model: HuggingFaceTB/SmolLM2-135M-Instruct

# humaneval, or a file or folder of problems.
problems: humaneval
# auto takes the first 64 of humaneval, and all of any other problems. null always takes all.
limit: auto

# completion or chat.
format: completion
header: "Answer Key:\n\n"

# hpb, sampling or greedy. HPB on a served model needs `server`.
decoding: hpb
# The paper's Q and L: forward passes for each search, and for each branch of it.
quota: 300
distance: 100

# The same two for abridging, which decides the split.
abridge_quota: 300
abridge_distance: 100

# The most candidates from each input problem.
candidates: 8
seed: 0

results: results
# Jobs for each stage. auto takes as many as the GPUs, or else the cores and memory, that the run is given.
shards: auto

# The few-shot paper's experiment, for eight GPUs of 24 GB: add `--resources gpu=8`.
model: EleutherAI/gpt-j-6b
revision: float16  # half the download of the main branch
device: cuda
dtype: float16
limit: null
quota: 10000
distance: 500
abridge_quota: 10000
abridge_distance: 500
sweep_quotas: [1000, 3000, 10000]
sweep_distances: [100, 500]
shards: 8
job_memory_mb: 32000
job_minutes: 720

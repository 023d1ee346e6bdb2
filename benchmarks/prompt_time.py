"""The CPU time of a local model's prompt token, in forward passes: `PROMPT_TIME` of models/tariff.py.

python benchmarks/prompt_time.py sanitized-mbpp.json
"""

import sys
import time

from selfshot import api
from selfshot.solvers.prompts import Style

PROBLEMS = 16


def main() -> None:
    problems = api.load_problems(api.ProblemSettings(sys.argv[1]))
    model, template = api.open_generator(api.ModelSettings(dtype="float32")), Style().template()

    def timed(some: list[api.Problem], decoding: api.Decoding) -> tuple[float, int, int]:
        started = time.process_time()
        outcomes = model.generate([template.request(problem.task, decoding) for problem in some])
        counts = sum(o.prompt_tokens for o in outcomes), sum(o.forward_passes for o in outcomes)
        return time.process_time() - started, *counts

    timed(problems[:1], api.Decoding(quota=20, distance=4))  # loads and compiles
    seconds, prompt, _ = timed(problems[1 : 1 + PROBLEMS], api.Decoding("greedy", max_tokens=1))
    reading = seconds / prompt
    seconds, prompt, passes = timed(problems[1 + PROBLEMS : 1 + 2 * PROBLEMS], api.Decoding(quota=100))
    writing = (seconds - prompt * reading) / passes
    print(f"A prompt token takes {reading * 1e3:.2f} ms, {reading / writing:.2f} of a forward pass.")


if __name__ == "__main__":
    main()

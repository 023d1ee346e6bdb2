"""Measure `selfshot judge`.

python benchmarks/judge.py speed                 beside human-eval, on the same samples and cores
python benchmarks/judge.py memory                peak memory at 10,000 and 100,000 samples
python benchmarks/judge.py references PATH...    how many reference solutions pass
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import selfshot
from selfshot.judge import Judge, JudgeSettings
from selfshot.problems import ProblemSettings, load_problems

CORES = len(os.sched_getaffinity(0))
JUDGE = [sys.executable, "-m", "selfshot", "judge"]
PEER = """\
import sys
from human_eval.evaluation import evaluate_functional_correctness
evaluate_functional_correctness(sys.argv[1], [1], int(sys.argv[2]))
"""


def write_lines(path, rows):
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def measure(command):
    """Return a whole command's wall and CPU seconds, and the peak megabytes of its largest process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def speed(folder, options):
    """Half the samples are references and half are wrong. A comment makes each one distinct."""
    problems, samples = load_problems(ProblemSettings()), folder / "samples.jsonl"
    write_lines(
        samples,
        (
            {
                "task_id": p.task_id,
                "completion": f"{'    return None' if copy % 2 else p.reference}\n# {copy}",
            }
            for copy in range(options.copies)
            for p in problems
        ),
    )
    count = options.copies * len(problems)
    compileall.compile_dir(selfshot.__path__[0], quiet=2)  # as pip has done for human-eval
    commands = {
        "selfshot": [*JUDGE, samples, *(["--workers", options.workers] if options.workers else [])],
        "human-eval": [sys.executable, "-c", PEER, samples, str(max(4, CORES))],  # 4 is its default
    }
    rates, costs, verdicts = {}, {}, {}
    print(f"{count} distinct samples on {CORES} cores; start-up included, sandbox on, no cache")
    print(f"{'':10} {'samples/s':>9} {'CPU ms each':>12} {'passed':>7}")
    for name, command in commands.items():
        wall, cpu, _ = measure(command)
        rates[name], costs[name] = count / wall, 1000 * cpu / count
        lines = Path(f"{samples}_results.jsonl").read_text().splitlines()
        verdicts[name] = [json.loads(line)["passed"] for line in lines]
        print(f"{name:10} {rates[name]:9.1f} {costs[name]:12.1f} {sum(verdicts[name]):7}")
    if verdicts["selfshot"] != verdicts["human-eval"]:
        sys.exit(
            "The verdicts differ. On a busy machine, human-eval's wall-clock limit fails right programs."
        )
    by_wall, by_cpu = rates["selfshot"] / rates["human-eval"], costs["human-eval"] / costs["selfshot"]
    print(f"{'ratio':10} {by_wall:9.1f} {by_cpu:12.1f}")


def memory(folder, options):
    problem = {"task_id": "one", "prompt": "def f():\n", "entry_point": "f", "test": "assert f() == 1"}
    write_lines(folder / "problems.jsonl", [problem])
    for count in 10_000, 100_000:
        distinct = round(count * options.distinct)
        rows = ({"task_id": "one", "completion": f"    return {i * distinct // count}"} for i in range(count))
        write_lines(folder / "samples.jsonl", rows)
        *_, peak = measure([*JUDGE, folder / "samples.jsonl", "--problems", folder / "problems.jsonl"])
        print(f"{count:7} samples, {distinct:7} distinct: {peak:.0f} MB")


def references(_, options):
    for path in options.paths:
        problems = [p for p in load_problems(ProblemSettings(path)) if p.reference is not None]
        with Judge(JudgeSettings(), CORES) as judge:
            failures = Counter(verdict.result for verdict in judge.broken(problems).values())
        print(f"{path}: {len(problems) - failures.total()} of {len(problems)} pass", dict(failures) or "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", nargs="?", default="speed", choices=["speed", "memory", "references"])
    parser.add_argument("paths", nargs="*", default=["humaneval"])
    parser.add_argument("--copies", type=int, default=10, help="speed: samples for each problem")
    parser.add_argument("--workers", help="speed: selfshot's programs at a time, if not its default")
    parser.add_argument("--distinct", type=float, default=1.0, help="memory: the share of distinct programs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"speed": speed, "memory": memory, "references": references}[options.what](Path(folder), options)

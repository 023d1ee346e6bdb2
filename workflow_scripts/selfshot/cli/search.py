"""`selfshot search`: HPB on chosen problems, one JSON line per sample."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from selfshot.errors import SelfshotError
from selfshot.files import write_json
from selfshot.models.requests import DEFAULT_HEADER, Decoding, Request
from selfshot.models.settings import ModelSettings
from selfshot.problems import ProblemSettings, load_problems
from selfshot.search.local_model import LocalModel


def main(arguments: Sequence[str]) -> None:
    options = vars(_parser().parse_args(arguments))
    source, tasks, stats = options.pop("problems"), options.pop("task"), options.pop("stats")
    problems = {problem.task_id: problem for problem in load_problems(ProblemSettings(problems=source))}
    for task in tasks:
        if task not in problems:
            raise SelfshotError(f"{source} has no problem {task}: its ids look like {next(iter(problems))}.")
    decoding = Decoding("hpb", **{name: options.pop(name) for name in ("quota", "distance", "max_tokens")})
    model = LocalModel(ModelSettings(**options))
    requests = [
        Request(task, DEFAULT_HEADER + problems[task].prompt, problems[task].stop, decoding) for task in tasks
    ]
    for task, outcome in zip(tasks, model.generate(requests), strict=True):
        for sample in outcome.samples:
            found = {name: getattr(sample, name) for name in ("completion", "logprob", "forward_passes")}
            print(json.dumps({"task_id": task, **found}))
    if stats:
        write_json(stats, model.stats)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="selfshot search", description="Search a model's outputs with High Probability Branching."
    )
    add = parser.add_argument
    add("--task", action="append", required=True, metavar="ID", help="a problem's id; may be repeated")
    add("--problems", default=ProblemSettings.problems, metavar="PATH", help="default: HumanEval")
    add("--quota", type=_positive, default=Decoding.quota, metavar="Q", help="forward passes per problem")
    add(
        "--distance", type=_positive, default=Decoding.distance, metavar="L", help="forward passes per branch"
    )
    add("--max-tokens", type=_positive, default=Decoding.max_tokens, metavar="N", help="the longest sample")
    add("--model", default=ModelSettings.model, help="a hub name or a folder (default: %(default)s)")
    add("--revision", help="a branch, tag or commit of a hub model")
    add("--trust-remote-code", action="store_true", help="run code that comes with the model")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--dtype", choices=["auto", "float32", "bfloat16", "float16"], default="auto")
    add("--batch-size", type=_positive, default=ModelSettings.batch_size, metavar="N", help="nodes per pass")
    add("--kv-memory-mb", type=_positive, metavar="MB", help="memory for keys and values")
    add("--threads", type=_positive, default=ModelSettings.threads, metavar="N")
    add("--no-indentation-fill", dest="indentation_fill", action="store_false")
    add("--store", metavar="DIR", help="keep explored nodes here, and reuse them")
    add("--stats", type=Path, metavar="FILE", help="write counts of nodes and seconds as JSON")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)

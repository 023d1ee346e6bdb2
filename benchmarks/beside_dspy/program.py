"""DSPy's side: a program of one predictor, its optimiser and BestOfN. benchmarks/dspy.py runs the steps."""

import argparse
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import dspy
import requests
from dspy.adapters import Prompt
from dspy.lm15 import Message, Request, Response, Usage
from dspy.utils.callback import BaseCallback

from selfshot import api
from selfshot.models.requests import DEFAULT_HEADER
from selfshot.problems.task import fenced_prompt

DEMONSTRATIONS = 2
VALIDATION = 40  # problems that score each candidate
TEMPERATURE = 0.7  # in place of BestOfN's own 1.0
SAMPLE_SECONDS = 0.5  # on an example, as in selfshot's searches
FIRST_CANDIDATE = -3  # BootstrapRS numbers its candidates: no demonstrations, references, then bootstrapped
FENCE = "\n```"


class Continuing(dspy.Adapter):
    """A text to continue, which without demonstrations is selfshot's own prompt."""

    def format(self, signature, demos, inputs):
        shown = "".join(f"{fenced_prompt(d['problem'])}{d['program'].rstrip()}{FENCE}\n\n" for d in demos)
        text = f"{signature.instructions}\n\n{shown}{fenced_prompt(inputs['problem'])}"
        return Prompt((Message.user(text.rstrip("\n")),))

    def parse(self, signature, completion):
        return {"program": completion.removeprefix("\n")}


class Completions:
    """An engine for /completions, since DSPy's own speak only chat."""

    def __init__(self, url: str) -> None:
        self.url = url

    def complete(self, request: Request) -> Response:
        (message,) = request.messages
        body = {"prompt": message.parts[0].text, "stop": [FENCE], "max_tokens": request.config.max_tokens}
        with requests.Session() as session:
            session.trust_env = False  # no proxy for loopback
            answer = session.post(
                f"{self.url}/completions", json=body | {"temperature": request.config.temperature}
            )
        answer.raise_for_status()
        reply = answer.json()
        (choice,), usage = reply["choices"], reply["usage"]
        return Response(
            id=None,
            model=request.model,
            message=Message.assistant(choice["text"] or "\n"),  # DSPy takes an empty reply for a fault
            finish_reason=choice["finish_reason"],
            usage=Usage(
                usage["prompt_tokens"],
                usage["completion_tokens"],
                usage["total_tokens"],
                cache_read_tokens=usage["prompt_tokens_details"]["cached_tokens"],
            ),
        )


class Usages(BaseCallback):
    """Answers from DSPy's cache count too, so a resumed run stops where a whole one would."""

    def __init__(self) -> None:
        self.calls: list[Usage] = []

    def on_lm_end(self, call_id, outputs, exception=None) -> None:
        if outputs:
            self.calls.append(outputs.usage)


class Sandbox:
    """selfshot's judge, for DSPy's threads."""

    def __init__(self, judge: api.Judge, problems: list[api.Problem]) -> None:
        self._judge, self._lock = judge, threading.Lock()
        self._problems = {problem.statement: problem for problem in problems}

    def problem(self, statement: str) -> api.Problem:
        return self._problems[statement]

    def solves(self, example, prediction, trace=None) -> bool:
        """The optimiser's metric: all the tests of a training problem."""
        return self._passes(self.problem(example.problem), prediction.program)

    def fits(self, inputs, prediction, seconds: float | None = SAMPLE_SECONDS) -> float:
        """BestOfN's reward: the assert that the statement shows."""
        problem = self.problem(inputs["problem"])
        (example,) = problem.examples
        shown = replace(problem, tests=example.tests, time_limit=seconds or problem.time_limit)
        return float(self._passes(shown, prediction.program))

    def _passes(self, problem: api.Problem, program: str) -> bool:
        with self._lock:
            (verdict,) = self._judge.verdicts([(problem, program)])
        return verdict.passed


class Choosing(dspy.Module):
    """BestOfN only samples, and the greedy program is the likeliest to pass, so that goes first."""

    def __init__(self, greedy: dspy.Predict, samples: int, sandbox: Sandbox) -> None:
        self.greedy, self.samples, self.sandbox = greedy, samples, sandbox

    def forward(self, problem: str):
        """Every call in order. BestOfN ends at the first that passes, so a smaller N is a prefix."""
        usages, tried = Usages(), []

        def reward(inputs, prediction, seconds: float | None = SAMPLE_SECONDS) -> float:
            passed, usage = self.sandbox.fits(inputs, prediction, seconds), usages.calls[-1]
            cost = {
                "sent": usage.input_tokens,
                "unshared": usage.input_tokens,
                "written": usage.output_tokens,
            }
            cost["computed"] = usage.input_tokens - usage.cache_read_tokens
            tried.append({"program": prediction.program, "passed": bool(passed), "cost": cost})
            return passed

        with dspy.context(callbacks=[usages]):
            if not reward({"problem": problem}, self.greedy(problem=problem), None):
                sampler = self.greedy.deepcopy()
                sampler.update_config(temperature=TEMPERATURE)
                dspy.BestOfN(sampler, self.samples, reward, threshold=1.0)(problem=problem)
        if len(tried) != len(usages.calls) or not (tried[-1]["passed"] or len(tried) > self.samples):
            raise RuntimeError("A call of BestOfN failed.")  # it only prints that
        return dspy.Prediction(tried=tried)


def predictor() -> dspy.Predict:
    return dspy.Predict(dspy.Signature("problem -> program", DEFAULT_HEADER.strip()))


def examples(problems: list[api.Problem]) -> list[dspy.Example]:
    """Each has its reference solution, which DSPy may show as a labelled demonstration."""
    return [
        dspy.Example(problem=p.statement, program=p.reference.replace("\r", "").strip()).with_inputs(
            "problem"
        )
        for p in problems
    ]


def divided(problems: list[api.Problem]) -> tuple[list[dspy.Example], list[dspy.Example]]:
    shuffled = random.Random(0).sample(examples(problems), len(problems))
    validation = min(VALIDATION, len(shuffled) // 2)
    return shuffled[validation:], shuffled[:validation]


def adapters(problems: list[api.Problem], sandbox: Sandbox, arguments: argparse.Namespace) -> object:
    """How DSPy's default adapter does, beside ours, on a few training problems."""
    chat = dspy.LM(
        "openai/model", "chat", 0, arguments.max_tokens, api_base=arguments.url, api_key="none", timeout=3600
    )
    asking = dspy.Predict(dspy.Signature("problem -> program", "Solve this problem in Python."))
    few, rows = divided(problems)[1][:16], {}
    for program, settings in (asking, {"lm": chat, "adapter": dspy.ChatAdapter()}), (predictor(), {}):
        with dspy.context(**settings):
            answers = program.batch(few, max_errors=len(few) + 1, timeout=0)
            name = type(dspy.settings.adapter).__name__
        parsed = [(example, answer) for example, answer in zip(few, answers, strict=True) if answer]
        for example, answer in parsed:
            answer.program = api.extract_program(answer.program, sandbox.problem(example.problem))
        solved = sum(sandbox.solves(*pair) for pair in parsed)
        rows[name] = {"problems": len(few), "parsed": len(parsed), "solved": solved}
    return rows


def optimise(problems: list[api.Problem], sandbox: Sandbox, arguments: argparse.Namespace) -> object:
    """BootstrapRS has no token budget, so its first two candidates are priced, and the rest sized by them."""
    training, validation = divided(problems)

    def candidate(seed: int, threads: int) -> dict:
        usages = Usages()
        optimiser = dspy.BootstrapRS(
            sandbox.solves,
            max_bootstrapped_demos=DEMONSTRATIONS,
            max_labeled_demos=DEMONSTRATIONS,
            num_candidate_programs=max(seed + 1, 1),
            num_threads=threads,
            max_errors=1,
        )
        with dspy.context(callbacks=[usages]):
            made = optimiser.compile(predictor(), trainset=training, valset=validation, restrict=[seed])
        return made.candidate_programs[0] | {"tokens": sum(usage.total_tokens for usage in usages.calls)}

    def together(seeds: range) -> list[dict]:
        """Bootstrapping makes one call at a time, which leaves a server's batch nearly empty."""
        threads = max(1, arguments.threads // max(len(seeds), 1))
        with ThreadPoolExecutor(arguments.threads) as pool:
            return list(pool.map(lambda seed: candidate(seed, threads), seeds))

    bare, labelled = candidates = together(range(FIRST_CANDIDATE, FIRST_CANDIDATE + 2))
    attempts = (1 + DEMONSTRATIONS) / 2 / max(labelled["score"] / 100, 0.1)  # to bootstrap a candidate
    price = labelled["tokens"] * (1 + attempts / len(validation))
    more = round((arguments.budget - bare["tokens"] - labelled["tokens"]) / price)
    candidates += together(range(FIRST_CANDIDATE + 2, FIRST_CANDIDATE + 2 + more))
    best = max(candidates, key=lambda each: each["score"])  # the first of equals, as BootstrapRS takes
    best["program"].save("dspy-program.json")
    return {
        "candidates": [{key: each[key] for key in ("seed", "score", "tokens")} for each in candidates],
        "chosen": best["seed"],
    }


def choosing(problems: list[api.Problem], sandbox: Sandbox, arguments: argparse.Namespace) -> object:
    program = predictor()
    if arguments.program:
        program.load(arguments.program)
    asked = [dspy.Example(problem=problem.statement).with_inputs("problem") for problem in problems]
    made = Choosing(program, arguments.samples, sandbox).batch(asked, max_errors=1, timeout=0)
    return {problem.task_id: answer.tried for problem, answer in zip(problems, made, strict=True)}


def main() -> None:
    steps = {step.__name__: step for step in (adapters, optimise, choosing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    for name in "problems", "out", "template", "url":
        parser.add_argument(f"--{name}", required=True)
    for name in "budget", "samples", "max-tokens", "threads":
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--program", help="that `optimise` saved, in place of the plain prompt")
    arguments = parser.parse_args()
    lm = dspy.LM("model", temperature=0, max_tokens=arguments.max_tokens, engine=Completions(arguments.url))
    dspy.configure_cache(disk_cache_dir="dspy-cache")
    dspy.configure(lm=lm, adapter=Continuing(), num_threads=arguments.threads, disable_history=True)
    problems = api.load_problems(api.ProblemSettings(arguments.problems, mbpp_template=arguments.template))
    with api.Judge(api.JudgeSettings()) as judge:
        result = steps[arguments.step](problems, Sandbox(judge, problems), arguments)
    Path(arguments.out).write_text(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()

"""Search for the program that a request asks for.

Each run in the sandbox is awaited alone, so that a caller who leaves keeps the judge busy no longer.
"""

import asyncio
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from selfshot.evaluation.session import Session
from selfshot.judge import Judge
from selfshot.models.backend import Capabilities
from selfshot.models.requests import Message, Request
from selfshot.problems import Example, Problem, Task
from selfshot.problems.folders import as_completion
from selfshot.problems.task import OPEN_FENCE
from selfshot.repository.choosing import FEW_TESTS
from selfshot.repository.method import Method, decoding_of
from selfshot.repository.parts import parts_of
from selfshot.repository.probing import CannotCheck, is_tested, require_stub, runnable
from selfshot.serving.protocol import Account, ApiError, Asked, Reply
from selfshot.serving.turns import problem_in
from selfshot.solvers.built_in import TOKENS_PER_SAMPLE
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.repair import Repair
from selfshot.solvers.search import Searcher
from selfshot.solvers.solver import Program, Solver, Steps

MOST_CHARACTERS = 2**14  # of a turn that is searched, and of its tests
_UNREADABLE = (RecursionError, ValueError)  # from code that is nested too deeply, or has too long a number
FAILED = "No program passed every example and test. This one fails some."


async def problem_of(asked: Asked, judge: Judge) -> Problem | None:
    """None for an ordinary request. A stub that cannot run here, as when it imports its project, is one."""
    turn, tests = asked.turn, asked.selfshot.source
    if not (asked.selfshot.search and turn) or max(len(turn), len(tests)) > MOST_CHARACTERS:
        if not tests:
            return None
        raise ApiError(
            400,
            "Tests need a search: send one prompt, or end in a user's turn, with `n` of 1 "
            f"and at most {MOST_CHARACTERS:,} characters in that turn and in the tests.",
            param="selfshot",
        )
    try:
        if (problem := await asyncio.to_thread(problem_in, turn, tests)) and problem.stub:
            await asyncio.to_thread(require_stub, problem, judge)
    except (CannotCheck, *_UNREADABLE) as error:
        if tests:
            raise CannotCheck(str(error)) from None
        return None
    return problem


async def search(session: Session, method: Method, problem: Problem, asked: Asked, reply: Reply) -> None:
    examples, tests, parts = [], [], []
    for example in problem.examples:
        examples += await asyncio.to_thread(runnable, problem, [example], session.judge, warn=False)
    if bool(asked.selfshot.source) and await asyncio.to_thread(is_tested, problem, session.judge):
        tests = [Example("the tests", problem.tests)]
        with suppress(*_UNREADABLE):
            parts = await asyncio.to_thread(parts_of, problem)
    few = parts if len(parts) <= FEW_TESTS else []  # they tell failing programs apart
    task, (context,) = replace(problem.task, examples=(*examples, *few, *tests)), asked.contexts
    earlier = () if isinstance(context, str) else context[:-1]
    confidence = await asyncio.to_thread(method.confidence_for, task, session.backend)
    recipe = Recipe(
        "serve", _solver(method, task, session.backend.capabilities, asked), confidence=confidence
    )
    solver = _InContext(recipe, earlier, asked.limit)
    solved = await asyncio.wrap_future(session.submit(Recipe("serve", solver, programs=1), task))

    program, failures = "".join(solved.programs), []
    for check in (examples + tests) if program else ():
        runs = session.judge.attempts([(replace(problem, tests=check.tests), program)])
        if not (run := (await asyncio.to_thread(list, runs))[0]).passed:
            failures.append(
                {"test": check.text, "result": run.result, "actual": run.actual, "detail": run.detail}
            )
    passed = bool(program and not failures) if examples or tests else None
    text = _shown(program, problem, context if isinstance(context, str) else "", passed) if program else ""
    if (end := asked.stop_in(text)) is not None:
        is_whole = not text[end:].strip("`\n")
        text, passed = text[:end], passed and (is_whole or None)  # a part of the program was never run
    await reply.write(asked, 0, text)
    evidence = solved.evidence.get(program) if passed else None
    chance = confidence.of(evidence) if confidence and evidence is not None else None
    account = Account(solved.outcome.forward_passes, passed, len(examples), failures, chance)
    await reply.finish(asked, ["stop" if program else "length"], solved.outcome.prompt_tokens, account)


def _solver(method: Method, task: Task, capabilities: Capabilities, asked: Asked) -> Solver:
    changes = {**method.changes, **({} if asked.seed is None else {"seed": asked.seed})}
    if (quota := asked.selfshot.quota) and (own := decoding_of(method.solver_for(task, capabilities)[0])):
        if quota > (most := own.samples * TOKENS_PER_SAMPLE if own.samples else own.quota):
            raise ApiError(400, f"This server's quota is {most}: ask for no more.", param="selfshot.quota")
        changes["quota"] = quota
    solver, _ = replace(method, changes=changes).solver_for(task, capabilities)
    if isinstance(solver, Searcher | Repair) and not asked.selfshot.source:
        return replace(solver, time_limit=getattr(method.solver, "time_limit", None))  # as the recipe raced
    return solver


@dataclass(frozen=True)
class _InContext:
    """Any solver, with the chat so far in each of its prompts, and a limit on each program's tokens."""

    solver: Solver
    earlier: tuple[Message, ...]
    limit: int | None

    def solve(self, task: Task) -> Steps[list[Program]]:
        steps, answers = self.solver.solve(task), None
        if not isinstance(steps, Generator):
            return steps
        while True:
            try:
                asked: Sequence[Any] = steps.send(answers)  # type: ignore[arg-type]
            except StopIteration as stop:
                return list(stop.value)
            answers = yield [self._adapted(each) if isinstance(each, Request) else each for each in asked]

    def _adapted(self, request: Request) -> Request:
        if self.limit and self.limit < request.decoding.max_tokens:
            request = replace(request, decoding=replace(request.decoding, max_tokens=self.limit))
        if not self.earlier:
            return request
        if isinstance(context := request.context, str):
            return replace(
                request, context="".join(f"{m.content.strip()}\n\n" for m in self.earlier) + context
            )
        question = max(i for i, message in enumerate(context) if message.role == "user")
        chat = [*context[:question], *self.earlier, *context[question:]]
        # Many chat templates take one system message only, at the start.
        system = "\n\n".join(message.content for message in chat if message.role == "system")
        turns = [message for message in chat if message.role != "system"]
        return replace(request, context=(*[Message("system", system)][: bool(system)], *turns))


def _shown(program: str, problem: Problem, prompt: str, passed: bool | None) -> str:
    """A code block or, after a prompt that ends where the code goes on, the rest of that code."""
    prompt, opening = prompt.replace("\r\n", "\n"), problem.stub.rstrip()
    if problem.stop == "dedent":  # any prose went before the stub as comments
        program = program.replace(problem.prompt.removesuffix(problem.stub), "", 1)
    program = program.rstrip() + "\n"
    if problem.stop == "dedent" and prompt.rstrip().endswith(opening):
        imports, found, body = program.partition(opening)
        is_needed_sooner = imports.strip() and re.search(r"\n\S", body)  # by code after the function
        is_continued = found and not is_needed_sooner
        body = f"{body}\n\n{imports}" if is_continued else "\n" + as_completion(program, problem.stub)
        return body.removeprefix(prompt[len(prompt.rstrip()) :]).rstrip() + "\n"
    if prompt.endswith(OPEN_FENCE):
        return program
    fence = max(re.findall("``+", program), key=len, default="``") + "`"
    return f"{fence}python\n" + program.lstrip("\n") + fence + (f"\n\n{FAILED}" if passed is False else "")

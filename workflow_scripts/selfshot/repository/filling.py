"""Write a workspace's functions: each alone where its tests allow it, and else together."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import decode_source
from itertools import islice
from typing import Any

from selfshot.analysis.words import count
from selfshot.errors import SelfshotError
from selfshot.evaluation.session import Session
from selfshot.judge import Verdict
from selfshot.problems import Suite, Task
from selfshot.repository.choosing import Choice, Solution
from selfshot.repository.method import Method
from selfshot.repository.prompted import Prompted
from selfshot.repository.workspace import Target, Test, Workspace, merged
from selfshot.solvers.recipe import Recipe
from selfshot.solvers.repair import failure_of, revised
from selfshot.solvers.solver import Check, Program, Steps, relayed

COMBINATIONS = 64  # of programs that are tried for functions which only pass together


@dataclass(frozen=True)
class Filled:
    results: dict[Target, Solution | str]  # or why it got no program
    set_aside: dict[str, str]  # the tests that fail and chose nothing, and why
    verified: dict[str, bytes]  # the files, with the functions that pass
    best: dict[str, bytes]  # and with the best program of every other one too

    def whole(self) -> Solution:
        """Of a workspace with one file. A function that got no program counts as failing."""
        each = [result for result in self.results.values() if isinstance(result, Solution)]
        missing = {t.name: Verdict("error", detail=r) for t, r in self.results.items() if isinstance(r, str)}
        chances = [solution.confidence for solution in each if solution.confidence is not None]
        return Solution(
            decode_source(*self.best.values()),
            {text: verdict for solution in each for text, verdict in solution.examples.items()},
            {text: verdict for solution in each for text, verdict in solution.tests.items()} | missing,
            sum(solution.programs for solution in each),
            sum(solution.forward_passes for solution in each),
            {text: verdict for solution in each for text, verdict in solution.disputed.items()},
            math.prod(chances) if len(chances) == len(self.results) else None,
        )


def fill(
    workspace: Workspace,
    method: Method | Prompted,
    session: Session,
    show: Callable[[str], None] = lambda text: None,
    *,
    guess: bool = True,
) -> Filled:
    """With `guess`, a function gets a program even if nothing can check it."""
    workspace.begin(session.judge, show, by_tests_alone=isinstance(method, Prompted))
    filled = _Filling(workspace, method, session, show).run(guess)
    if guess and all(result == _NO_PROGRAM for result in filled.results.values()):
        raise SelfshotError(
            "The model finished no program: raise `quota` or `max_tokens`, or choose another `model`."
        )
    return filled


_NO_PROGRAM = "the model finished no program for it; raise --quota or --max-tokens, or choose another --model"
_UNCHECKED = "its tests pass while its body is empty, so they cannot check it"


class _Filling:
    def __init__(
        self, workspace: Workspace, method: Method | Prompted, session: Session, show: Callable[[str], None]
    ) -> None:
        self._space, self._method, self._session, self._show = workspace, method, session, show
        self._targets = frozenset(workspace.targets)
        self._accepted: dict[Target, str] = {}
        self._found: dict[Target, list[str]] = {}  # by each one's searches
        self._first: dict[Target, str] = {}  # that each one's solver tried: the greedy program
        self._best: dict[Target, str] = {}
        self._chances: dict[tuple[Target, str | None], float | None] = {}  # by program
        self._passes: dict[Target, int] = defaultdict(int)
        self._tried: set[object] = set()
        # By test: what it has reached; what it reaches once it gets further; and what it has vouched for.
        self._reached, self._further, self._vouched = (defaultdict[str, set[Target]](set) for _ in range(3))
        self._passed_before = [test for test in self._tests(every=True) if test.verdict.passed]
        self._harmless = {
            s for test in self._passed_before for s in test.reaches if s.is_stub and not s.raises
        }

    def run(self, guess: bool) -> Filled:
        while self._alone() or self._together():
            pass
        faults = self._verify()
        tests = self._tests(every=True)
        own = {target: self._own(target, tests) for target in self._space.targets}
        unsearched = {t: own[t] for t in own if t.is_stub and t not in self._found}
        is_sole = len(own) == 1 and not self._space.is_project  # whose tests have been warned of
        self._choose({t: each for t, each in unsearched.items() if guess and (not each or is_sole)})
        results: dict[Target, Solution | str] = {}
        best = self._space.filled(self._best | self._accepted)
        for target, each in own.items():
            if target in self._best or (each and not target.is_stub and target not in self._found):
                program = self._accepted.get(target, self._best.get(target))
                own[target] = each = each or [test for test in tests if target in test.reaches]
                choice = self._choice(target, each)
                examples, verdicts = choice.verdicts(program)
                disputed = choice.disputed(self._first.get(target), program)
                cost = len(self._found.get(target, ())), self._passes[target]
                for text, verdict in faults.get(target, {}).items():
                    (examples if text in examples else verdicts)[text] = verdict
                solution = Solution(self._space.program(target, best), examples, verdicts, *cost, disputed)
                chance = self._chances.get((target, program)) if solution.passed else None
                results[target] = replace(solution, confidence=chance)
                if solution.passed and program and target not in self._accepted and not (guess and is_sole):
                    results[target] = _UNCHECKED  # the tests that failed have since been set aside
            else:
                results[target] = self._why_not(target, each, tests)
        used = {test.key for each in own.values() for test in each}
        aside = {
            t.example.text: self._why_aside(t) for t in tests if not t.verdict.passed and t.key not in used
        }
        return Filled(results, aside, self._space.filled(self._accepted), best)

    def _tests(self, *, every: bool = False) -> list[Test]:
        """As they go with the accepted programs."""
        tests = self._space.tests(self._accepted, every=every)
        for test in tests:
            self._reached[test.key] |= test.reaches
        return [replace(t, reaches=frozenset(() if t.is_unfit else self._reached[t.key])) for t in tests]

    def _blocking(self, test: Test) -> set[Target]:
        """The stubs at which it stops. An empty body may be meant, as a hook's is."""
        open_ = {stub for stub in test.reaches if stub.is_stub} - self._accepted.keys() - self._harmless
        return {stub for stub in open_ if stub.raises or stub in self._targets | test.names}

    def _involved(self, test: Test) -> set[Target]:
        return {*test.reaches, *test.names, *self._further[test.key]}

    def _own(self, target: Target, tests: Sequence[Test]) -> list[Test]:
        """Those that it must pass. Once it is written, only a test that gets as far as a stub is excused."""

        def is_own(test: Test) -> bool:
            ahead = (test.names | self._further[test.key]) - self._accepted.keys() - self._harmless
            awaited = self._blocking(test) | (set() if target in self._accepted else ahead)
            return test.verdict.passed or target in self._vouched[test.key] or awaited <= {target}

        return [test for test in tests if target in test.reaches and is_own(test)]

    def _alone(self) -> bool:
        """Search for each function whose own tests fail, unless nothing has changed for it. False if none."""
        tests = self._tests()
        own = {target: self._own(target, tests) for target in self._space.targets}
        todo = {t: each for t, each in own.items() if _fail(each) and self._state(t, each) not in self._tried}
        passing = self._choose(todo)
        self._tried |= {self._state(target, each) for target, each in todo.items()}
        self._accept({target: self._best[target] for target in passing}, todo)
        self._look_further({t: each for t, each in todo.items() if t not in passing and self._found[t]})
        return bool(todo)

    def _look_further(self, failed: Mapping[Target, Sequence[Test]]) -> None:
        """A test that a program gets through may stop later, at another stub or for a reason of its own."""
        trying, is_worth_it = {}, len(self._space.stubs) > 1
        for target, tests in failed.items():
            choice = self._choice(target, tests)
            stopped = next((p for p in self._found[target] if choice.is_stopped(p)), None)
            trying[target], is_worth_it = stopped or self._best[target], is_worth_it or bool(stopped)
        for test in self._space.tests(self._accepted | trying) if trying and is_worth_it else ():
            code = "\n".join(self._new(target, trying[target]) for target in test.reaches & trying.keys())
            stubs = test.reaches - self._space.leading(code)
            self._further[test.key] |= {stub for stub in stubs if stub.raises or stub in self._targets}

    def _state(self, target: Target, tests: Sequence[Test]) -> object:
        """All that a search's result depends on."""
        code = [self._new(target, p) for p in self._found.get(target, ())] + [t.example.text for t in tests]
        related = self._space.leading("\n".join(code)).union(*(test.reaches for test in tests)) - {target}
        return target, frozenset(t.key for t in tests), frozenset((s, self._accepted.get(s)) for s in related)

    def _together(self) -> bool:
        """Find the smallest group of functions that a test needs, and programs for all. False if none."""
        tests = [t for t in self._tests() if t.reaches & self._targets and self._blocking(t) <= self._targets]
        unchecked = {t for t in self._targets - self._accepted.keys() if not _fail(self._own(t, tests))}
        groups = set()
        for test in (test for test in tests if not test.verdict.passed):
            group = self._involved(test) & self._targets
            code = (self._new(target, program) for target in group for program in self._found.get(target, ()))
            groups |= {
                frozenset(group),
                frozenset(group | (self._space.leading("\n".join(code)) & unchecked)),
            }
        for members in sorted(map(sorted, groups), key=lambda members: (len(members), members)):
            others = self._targets - self._accepted.keys() - self._harmless - {*members}
            own = [test for test in tests if test.reaches & {*members} and not self._involved(test) & others]
            state = self._state(members[0], own)
            if _fail(own) and (state := state if len(members) == 1 else (*members, state)) not in self._tried:
                self._tried.add(state)
                if self._combine(members, own):
                    return True
        return False

    def _combine(self, group: list[Target], tests: list[Test]) -> bool:
        """First from the programs at hand. Then each searches on, since alone none can pass a shared test."""
        solo = {t: [test for test in tests if self._involved(test) & {*group} == {t}] for t in group}

        def usable(target: Target) -> list[str | None]:
            choice, others = self._choice(target, solo[target]), {*group} - {target}
            found = [
                p
                for p in self._found[target]
                if self._space.leading(self._new(target, p)) & others or choice.passes(p)
            ]
            stays = target in self._accepted or not (target.raises or _fail(solo[target]) or len(group) == 1)
            return [*([None] if stays else []), *found]

        def pass_(new: dict[Target, str]) -> bool:
            runs = ((self._accepted | new, target, example) for target, example, _ in merged(tests))
            return all(self._space.run([run])[0].passed for run in runs)

        self._choose({target: solo[target] for target in group if target not in self._found})
        for searches_on in False, True:
            if not all(map(usable, group)):
                return False
            if searches_on:
                self._choose(dict.fromkeys(group, tests))
            for chosen in islice(_best_first(list(map(usable, group))), COMBINATIONS):
                self._show(f"Trying {', '.join(target.name for target in group)} together")
                new = {target: program for target, program in zip(group, chosen, strict=True) if program}
                if new and pass_(new):
                    for target in list(new):  # no test vouches for a function that they pass without
                        if len(new) > 1 and pass_(rest := {t: p for t, p in new.items() if t != target}):
                            new = rest
                    self._accept(new, dict.fromkeys(new, tests))
                    for target in {*group} - self._accepted.keys():
                        del self._found[target]
                        self._best.pop(target, None)
                    return True
        return False

    def _accept(self, programs: dict[Target, str], tests: Mapping[Target, Sequence[Test]]) -> None:
        self._accepted |= programs
        self._best |= programs
        for target in programs:
            for test in [test for test in tests[target] if target in self._involved(test)] or tests[target]:
                self._vouched[test.key].add(target)
                self._reached[test.key].add(target)

    def _verify(self) -> dict[Target, dict[str, Verdict]]:
        """Run every test on the files as they would be written. Take back what fails, and say why."""
        faults: dict[Target, dict[str, Verdict]] = {}
        while self._accepted:
            tests = self._tests(every=True)
            now = {test.key: test for test in tests}
            gone = Verdict("error", detail="it passed before, and does not run")
            broken = [now.get(test.key) or replace(test, verdict=gone) for test in self._passed_before]
            found = {
                target: {test.example.text: test.verdict for test in failing}
                for target in self._accepted
                if (
                    failing := _fail(self._own(target, tests))
                    + [
                        test
                        for test in _fail(broken)
                        if target in test.reaches or test.reaches.isdisjoint(self._accepted)
                    ]
                )
            }
            if not found:
                break
            faults |= found
            self._accepted = {
                target: program for target, program in self._accepted.items() if target not in found
            }
        return faults

    def _choose(self, todo: Mapping[Target, Sequence[Test]]) -> list[Target]:
        """Search for all at once, so that they share batches. Return those whose best program passes."""
        if not todo:
            return []
        choices = {target: self._choice(target, tests) for target, tests in todo.items()}
        assignments, quotas, confidences = [], [], {}
        for target, choice in choices.items():
            task = replace(self._task(target, todo[target]), examples=choice.for_solver())
            solver, quota = self._method.solver_for(task, self._session.backend.capabilities)
            confidences[target] = self._method.confidence_for(task, self._session.backend)
            recipe = Recipe("solve", solver, confidence=confidences[target])
            placed = _InPlace(recipe, task, choice.whole_file, partial(self._first.setdefault, target))
            assignments.append((_Recipe("solve", placed), self._space.problem(target, choice.files).task))
            quotas.append(quota or 0)
        unit = "passes" if self._session.backend.capabilities.logprobs else "tokens"

        def watch(spent: int, programs: int) -> None:
            used = f"{spent} of {sum(quotas)}" if all(quotas) else spent
            self._show(f"{used} {unit}, {count(programs, 'program')} tried")

        self._show(f"Starting the model, for {count(len(todo), 'function')}")
        for (target, choice), solved in zip(
            choices.items(), self._session.solve(assignments, watch), strict=True
        ):
            programs = [program for program in solved.programs if choice.whole_file(program)]
            is_prompted = isinstance(self._method, Prompted)
            programs = (
                programs if is_prompted else list(dict.fromkeys([*programs, *self._found.get(target, ())]))
            )
            self._found[target] = programs
            if confidence := confidences[target]:
                self._chances |= {(target, p): confidence.of(each) for p, each in solved.evidence.items()}
            self._passes[target] = max(self._passes[target], solved.outcome.forward_passes)
            if programs:
                self._best[target] = choice.first_passing(programs) if is_prompted else choice.best(programs)
        return [t for t in todo if self._found[t] and choices[t].passes(self._best[t])]

    def _choice(self, target: Target, tests: Sequence[Test]) -> Choice:
        return Choice(self._space, dict(self._accepted), target, tests)

    def _task(self, target: Target, tests: Sequence[Test]) -> Task:
        """A finished function is shown with the first test that it fails."""
        task = self._space.task(target)
        for test in _fail(tests)[: not target.is_stub]:
            text = test.example.text if test.is_example else test.verdict.test or "one of its tests"
            failure = failure_of(replace(test.example, text=text), test.verdict)  # not a whole file of tests
            return revised(task, Program(self._space.source(target)), failure)
        return task

    def _new(self, target: Target, program: str) -> str:
        """Without the lines that it was shown, which name its neighbours."""
        shown = set(self._space.task(target).stub.split("\n"))
        return "\n".join(line for line in program.split("\n") if line not in shown)

    def _why_not(self, target: Target, own: Sequence[Test], tests: Sequence[Test]) -> str:
        if target in self._found:
            return _NO_PROGRAM
        if own:
            return _UNCHECKED
        if waiting := [test for test in tests if target in self._involved(test)]:
            return f"{waiting[0].example.text} cannot check it ({self._why_aside(waiting[0], target)})"
        return "nothing checks it; give it a test, or examples in its docstring"

    def _why_aside(self, test: Test, but: Target | None = None) -> str:
        names = ", ".join(stub.name for stub in sorted(self._blocking(test) - {but}))
        return f"it needs the unfinished {names}" if names else test.verdict.detail or test.verdict.result


def _fail(tests: Sequence[Test]) -> list[Test]:
    return [test for test in tests if not test.verdict.passed]


def _best_first(lists: Sequence[Sequence[Any]]) -> Iterator[list[Any]]:
    """Their product, by the sum of the places."""
    start = (0,) * len(lists)
    frontier, seen = [(0, start)] * all(lists), {start}
    while frontier:
        total, places = heapq.heappop(frontier)
        yield [each[place] for each, place in zip(lists, places, strict=True)]
        for i, place in enumerate(places):
            if (
                place + 1 < len(lists[i])
                and (following := (*places[:i], place + 1, *places[i + 1 :])) not in seen
            ):
                seen.add(following)
                heapq.heappush(frontier, (total + 1, following))


@dataclass(frozen=True)
class _InPlace:
    """Any recipe, which is shown one function. The judge gets the whole file, with the program put in."""

    recipe: Recipe
    shown: Task
    whole_file: Callable[[str], str | None]
    on_try: Callable[[str], object]

    def solve(self, _: Task) -> Steps[list[Program]]:
        return relayed(self.recipe.solve(self.shown), self._in_file)

    def _in_file(self, asked: Any) -> Steps[Any]:
        if not (isinstance(asked, Sequence) and all(isinstance(ask, Check) for ask in asked)):
            return (yield asked)
        for check in asked[:1]:
            self.on_try(check.program)
        verdicts = yield [replace(c, program=self.whole_file(c.program) or _UNFIT) for c in asked]
        return list(map(_named, asked, verdicts))


_UNFIT = "raise NameError('the program does not define the function')"


def _named(check: Check, verdict: Verdict) -> Verdict:
    """For a repair, which is otherwise told only that "the tests" fail."""
    if not isinstance(check.example.tests, Suite) or not verdict.test:
        return verdict
    return replace(verdict, detail=f"{verdict.test}: {verdict.detail or verdict.result}")


class _Recipe(Recipe):
    @property
    def is_built_in(self) -> bool:
        assert isinstance(self.solver, _InPlace)
        return self.solver.recipe.is_built_in

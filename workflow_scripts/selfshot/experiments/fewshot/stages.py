"""The few-shot experiment's plan, and its stages in order."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from selfshot.analysis import usage
from selfshot.analysis.metrics import BY_NAME
from selfshot.errors import SelfshotError
from selfshot.evaluation.record import by_recipe
from selfshot.evaluation.session import Session
from selfshot.evaluation.solving import Assignment
from selfshot.evaluation.trials import Judged, Solved, validate
from selfshot.experiments.fewshot import gathering
from selfshot.experiments.fewshot.candidates import Pool, Rule, Showing, choose_candidates
from selfshot.experiments.fewshot.choosing import choose
from selfshot.experiments.fewshot.decodings import bare_strategies, decoded, fitted, label, strategies
from selfshot.experiments.fewshot.held_out import BASELINES, PAPER, PRIMARY, Finalists, name_finalists, trials
from selfshot.experiments.fewshot.record import Ablation, Choosing, Limb, Selection, Trace
from selfshot.experiments.fewshot.settings import Extended, FewShot, Generation, Rival
from selfshot.experiments.fewshot.split import Split, SplitRule, parse
from selfshot.experiments.preflight import Broken, Screening, fitting, preflight
from selfshot.models.backend import Backend
from selfshot.models.requests import Decoding, Method
from selfshot.problems import Task
from selfshot.problems.formats import split_name
from selfshot.problems.settings import Sources
from selfshot.problems.splitting import NamedSplit, Splitter
from selfshot.solvers.prompts import Demonstration, Style
from selfshot.workflow.publication import ReportStage
from selfshot.workflow.run import JudgeSetup, ProblemSource, Run
from selfshot.workflow.stage import Plan, Precondition, Stage, TrialStage

SHORT_RUN = 64  # problems of HumanEval under `limit: auto`
SOLUTION_TOKENS = 32  # allowed for a demonstration's code, before any is written


class FewShotPlan(Plan):
    """The attributes are for `selfshot check`, which estimates the stages' work."""

    def __init__(self, run: Run) -> None:
        settings, decoding, can = run.settings(FewShot), run.settings(Decoding), run.backend.capabilities
        generation, self.limit = run.settings(Generation), run.short_run(SHORT_RUN)
        self.source = split_name(settings.input_split or "")
        named = NamedSplit(self.source, settings.input_limit, self.limit)
        self.official = run.splitter(named, run.settings(Sources).train_problems) if self.source else None
        super().__init__(run, self.official)
        self.style, self.testing = run.settings(Style).used, fitted(decoding, can)
        method, quota = generation.generate_decoding, generation.generate_quota
        self.generating = fitted(
            replace(decoding, method=method or decoding.method, quota=quota or decoding.quota), can
        )
        self.strategies = strategies(self.generating, settings, decoding.seed, can)
        given = parse(run.text(settings.split), settings.split) if settings.split else None
        drawn = SplitRule(None, settings.input_size, settings.split_seed, spare=int(not self.official))
        self.split_rule = SplitRule(given) if given else drawn
        self.listed = frozenset(given.input + given.held_out if given and not given.abridged else ())
        if self.official and given and given.abridged:
            raise SelfshotError(
                f"{settings.split} was abridged, so it tests every other problem: leave out `split` or "
                "`input_split`."
            )
        self.rivals = sorted(set(settings.rivals))
        self.with_references = "reference" in self.rivals
        self.enough = Precondition(self.split_rule.require_enough)
        self.rule = Rule(settings.candidates, settings.candidate_rule, decoding.seed)
        if settings.selection == "halving" and decoding.method == "greedy":
            raise SelfshotError("Greedy decoding has no budget to halve: set `selection=exhaustive`.")
        if settings.candidate_rule == "logprob" and not can.logprobs:
            raise SelfshotError(
                "A server gives no log-probabilities: set `candidate_rule=first`, or `server=auto` "
                "for vLLM, SGLang or llama.cpp."
            )
        self.transfer, own = self._further()
        screening = run.settings(Screening)
        provenance = run.provenance(screening, run.settings(Style), decoding, generation, settings, *own)

        problems, official, model, judge = self.problems, self.official, run.backend, run.judge
        style, testing, tried, listed = self.style, self.testing, self.strategies, self.listed
        showing, halves = Showing(model, style, decoding.max_tokens), settings.selection == "halving"
        self.broken = broken = Stage(self, preflight, problems, judge, screening.skip_broken)
        limit = None if official else self.limit
        self.tasks = tasks = Stage(self, fit, problems, broken, screening, limit, listed, showing)
        abridged = chosen = extra = None
        if settings.abridge:
            abridged = TrialStage(self, abridge, tasks, official, listed, style, tried, self.enough)
        if abridged and tried[0].method == "hpb" and not official:
            chosen = Stage(self, by_examples, tasks, abridged, tried, problems, model, judge)
        sets = Stage(self, split, tasks, official, abridged, self.split_rule)
        generated = TrialStage(
            self, generate, tasks, sets, style, self.generating, rules=("generate", "validate")
        )
        pool = Stage(self, select, generated, tasks, problems, broken, showing, self.rule, sets)
        evaluated = TrialStage(
            self, evaluate, tasks, sets, pool, style, testing, halves, self.with_references, by_recipe=True
        )
        ranked_by = (halves, judge, problems, settings.selection_metric, self.source)
        selection = Stage(self, rank, evaluated, sets, pool, showing, testing, *ranked_by)
        traces = Stage(self, tree, generated, selection, model)
        shown_by = Stage(self, finalists, pool, selection, tasks, showing, self.rivals)
        tested = TrialStage(self, held_out, tasks, sets, shown_by, style, testing)
        ablated = Stage(self, ablation, selection, decoding.seed, causes=[tested])  # the paper's order
        if own:  # after `held_out`, which has the same contexts: they take one writer at a time
            further = (self.transfer, tried, official)
            extra = TrialStage(self, extras, tasks, sets, shown_by, style, testing, *further, causes=[tested])
        self.last = ReportStage(
            self,
            gathering.render,
            *(problems, broken, showing, tried, self.transfer, tasks, abridged, chosen, generated, evaluated),
            *(selection, ablated, traces, shown_by, tested, extra),
            provenance=provenance,
            target="extended" if own else "default",
            files=gathering.EXTENDED_FILES if own else gathering.DEFAULT_FILES,
        )

    def _further(self) -> tuple[list[Decoding], list[Extended]]:
        """The other decodings that the winner is tested under, and the settings that say so."""
        return [], []


class ExtendedPlan(FewShotPlan):
    def _further(self) -> tuple[list[Decoding], list[Extended]]:
        extended, decoding = self.run.settings(Extended), self.run.settings(Decoding)
        methods: list[Method] = ["greedy", "sampling"]
        others = (replace(decoding, method=m, samples=extended.transfer_samples) for m in methods)
        can = self.run.backend.capabilities
        return [fitted(other, can) for other in others if other.method != decoding.method], [extended]


def fit(
    problems: ProblemSource,
    broken: list[Broken],
    screening: Screening,
    limit: int | None,
    listed: frozenset[str],
    showing: Showing,
) -> list[Task]:
    """Check that each problem fits the model's context after a demonstration.

    The demonstration tried is of middling length. Longer ones that do not fit are no candidates.
    """
    tasks = screening.usable(problems, broken, limit)
    if listed:  # a stranger among them is refused by name with the split
        tasks = [task for task in tasks if task.task_id in listed] or tasks
    middling = sorted(tasks, key=lambda task: len(task.prompt))[(len(tasks) - 1) // 2]
    shown = [showing.style.demonstration("", middling, "", middling.stub)]
    allowance = min(SOLUTION_TOKENS, showing.max_tokens)
    return fitting(showing.backend, tasks, screening, lambda task: [showing.request(shown, task)], allowance)


def offered(tasks: Sequence[Task], official: Splitter | None) -> list[Task]:
    """The problems that may enter the input set."""
    return [task for task in tasks if not official or task.task_id in official.division.train]


def abridge(
    tasks: list[Task],
    official: Splitter | None,
    listed: frozenset[str],
    style: Style,
    strategies: list[Decoding],
    enough: Precondition,
) -> list[Assignment]:
    """Abridging: trying every problem without a prompt."""
    tried = offered(tasks, official)
    enough.check([task.task_id for task in (tasks if listed else tried)])
    return [pair for decoding in strategies for pair in decoded("none", style.template(), decoding, tried)]


def by_examples(
    tasks: list[Task],
    abridged: list[Judged],
    strategies: list[Decoding],
    problems: ProblemSource,
    backend: Backend,
    judge: JudgeSetup,
) -> Choosing:
    hpb = strategies[0]
    searches = by_recipe(abridged, [task.task_id for task in tasks])[label("none", hpb)]
    with judge.open(problems.origins()) as opened:
        return choose(searches, hpb, problems.load(), backend, opened)


def split(
    tasks: list[Task], official: Splitter | None, abridged: list[Judged] | None, split_rule: SplitRule
) -> Split:
    unsolved = None if abridged is None else {j.trial.task_id for j in abridged if not j.score.correct}
    task_ids = [task.task_id for task in tasks]
    tested = [task for task in task_ids if task not in official.division.train] if official else []
    if official and not tested:
        raise SelfshotError("No test problem is left: turn off `skip_broken` or `skip_unfit`, or add some.")
    return split_rule.split(task_ids, unsolved, tested)


def generate(tasks: list[Task], sets: Split, style: Style, generating: Decoding) -> list[Assignment]:
    return decoded("none", style.template(), generating, sets.inputs(tasks))


def select(
    generated: list[Judged],
    tasks: list[Task],
    problems: ProblemSource,
    broken: list[Broken],
    showing: Showing,
    rule: Rule,
    sets: Split,
) -> Pool:
    (judged,) = by_recipe(generated, sets.input).values()
    failing, fits = {problem.task_id for problem in broken}, showing.before(tasks)
    return choose_candidates(judged, problems.load(), showing.style, rule, failing, fits)


def evaluate(
    tasks: list[Task],
    sets: Split,
    pool: Pool,
    style: Style,
    testing: Decoding,
    adaptive: bool,
    with_references: bool,
) -> list[Assignment]:
    from selfshot.experiments.fewshot import ranking

    prompts = (*(() if adaptive else pool.candidates), *(pool.references if with_references else ()), None)
    return ranking.pairwise(prompts, sets.inputs(tasks), style, testing)


def rank(
    evaluated: list[Judged],
    sets: Split,
    pool: Pool,
    showing: Showing,
    testing: Decoding,
    adaptive: bool,
    judge: JudgeSetup,
    problems: ProblemSource,
    metric: str,
    source: str,
) -> Selection:
    from selfshot.experiments.fewshot import ranking

    scores, tried = ranking.by_label(evaluated), list[Solved]()
    if adaptive:  # successive halving does its own solving and judging
        known = problems.load()
        inputs = [known[task_id].task for task_id in sets.input]

        def score(survivors: Sequence[Demonstration], cheaper: Decoding) -> ranking.Scores:
            with Session(showing.backend, opened := judge.open()) as session:
                tried.extend(
                    solved := session.solve(ranking.pairwise(survivors, inputs, showing.style, cheaper))
                )
                return ranking.by_label(validate(opened, known, solved))

        ranked = ranking.rank_adaptively(pool.candidates, sets.input, testing, score, metric)
        scores |= {entry.name: list(entry.scores) for entry in ranked}
    else:
        ranked = ranking.rank(pool.candidates, scores, sets.input, metric)
    references = [shot for shot in pool.references if shot.name in scores]
    unranked = ranking.entries([None, *references], pool.candidates, scores, sets.input)
    found = (testing, pool.generation, tuple(ranked), tuple(unranked))
    selection = Selection(sets.input, sets.held_out, sets.abridged, *found, adaptive=adaptive, metric=metric)
    return structs.replace(selection, source=source, spent=usage.spent(tried))


def ablation(selection: Selection, seed: int) -> list[Ablation]:
    from selfshot.experiments.fewshot.ablation import ablate  # a job that needs no numpy imports none

    metric = BY_NAME[selection.metric]
    return [] if selection.adaptive else ablate(selection.ranking, selection.input, seed, metric)


def tree(generated: list[Judged], selection: Selection, backend: Backend) -> list[Trace]:
    (found,) = (judged for judged in generated if judged.trial.task_id == selection.ranking[0].task_id)
    if not (request := found.trial.request) or request.decoding.method != "hpb":
        return []
    # By text, not by place: a store that has changed since may give other samples, which have no verdict.
    judged = zip(found.outcome.samples, found.verdicts, strict=True)
    passed: dict[str | None, bool] = {sample.completion: verdict.passed for sample, verdict in judged}
    branches = backend.tree(request)
    limbs = (Limb(b.start, b.parent, b.tokens, b.logprob, passed.get(b.completion)) for b in branches)
    return [Trace(found.trial.task_id, tuple(limbs))]


def finalists(
    pool: Pool, selection: Selection, tasks: list[Task], showing: Showing, rivals: list[Rival]
) -> Finalists:
    fits = showing.before([task for task in tasks if task.task_id in selection.held_out])
    named = name_finalists(pool, selection.ranking, rivals)
    return {role: shown for role, shown in named.items() if fits(shown)}


def held_out(
    tasks: list[Task], sets: Split, shown_by: Finalists, style: Style, testing: Decoding
) -> list[Assignment]:
    return trials(PAPER, shown_by, sets, tasks, style, testing)


def extras(
    tasks: list[Task],
    sets: Split,
    shown_by: Finalists,
    style: Style,
    testing: Decoding,
    transfer: list[Decoding],
    strategies: list[Decoding],
    official: Splitter | None,
) -> list[Assignment]:
    common = (shown_by, sets, tasks, style)
    pairs = trials(BASELINES, *common, testing) + trials(["worst"], *common, testing, dropped=True)
    pairs += [pair for other in transfer for pair in trials(PRIMARY, *common, other)]
    bare, tried = style.bare.template(), offered(tasks, official)
    return pairs + [
        pair for other in bare_strategies(strategies) for pair in decoded("bare", bare, other, tried)
    ]

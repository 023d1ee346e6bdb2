"""The few-shot experiment's jobs. A job reads earlier stages' files where the plan puts them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from selfshot.analysis.experiment import Entry, Limb, Role, Selection, Tree
from selfshot.cli.stages.preflight import read_broken, usable_problems
from selfshot.cli.stages.trials import decode, open_judge, read_verdicts
from selfshot.fewshot import ablation as ablating
from selfshot.fewshot import candidates, given, ranking
from selfshot.fewshot import held_out as testing
from selfshot.fewshot import split as splitting
from selfshot.fewshot.plan import Plan
from selfshot.fewshot.templates import NO_PROMPT, Candidate
from selfshot.files import read_records, write_json, write_records
from selfshot.models.requests import Decoding
from selfshot.problems import Problem
from selfshot.search.backends import open_generator
from selfshot.search.local_model import LocalModel
from selfshot.workflow import trials
from selfshot.workflow.run import Folder, Run
from selfshot.workflow.trials import Judged, Trial, deal


class Stages(Plan):
    """The plan, and what its finished stages hold."""

    @cached_property
    def problems(self) -> dict[str, Problem]:
        return dict(islice(usable_problems(self.run).items(), self.limit))

    @cached_property
    def chosen(self) -> splitting.Split:
        return self.read_split()

    @cached_property
    def inputs(self) -> list[Problem]:
        return [self.problems[task] for task in self.chosen.input]

    @cached_property
    def pool(self) -> candidates.Pool:
        (pool,) = read_records(Path(self.select / "candidates.jsonl"), "candidates", candidates.Pool)
        return pool

    @cached_property
    def selection(self) -> Selection:
        (selection,) = read_records(Path(self.rank / "ranking.jsonl"), "ranking", Selection)
        return selection

    @cached_property
    def finalists(self) -> testing.Finalists:
        return testing.finalists(self.pool, self.selection.ranking)

    def judged(self, folder: Folder, shards: int | None = None) -> list[Judged]:
        return list(read_verdicts(map(Path, self.run.verdicts(folder, shards))))

    def decode(self, wanted: Sequence[Trial], shard: int, out: Path) -> None:
        decode(self.run, deal(wanted, shard, self.run.config["shards"]), out)

    def unprompted(self, label: str, decodings: Sequence[Decoding]) -> list[Trial]:
        template = (self.style.bare if label == "bare" else self.style).template()
        return [trial for how in decodings for trial in template.trials(label, self.problems.values(), how)]

    def tests(self, roles: Sequence[Role], how: Decoding, *, dropped: bool = False) -> list[Trial]:
        cast, style = self.finalists, self.style
        return testing.trials(roles, cast, self.chosen, self.problems, style, how, dropped=dropped)

    def of_given(self, decodings: Sequence[Decoding]) -> list[Trial]:
        problems = given.unseen(self.given, self.problems.values())
        templates = {NO_PROMPT: self.style.template()} | {one.name: one.template for one in self.given}
        return [
            t for how in decodings for name, one in templates.items() for t in one.trials(name, problems, how)
        ]


def abridge(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    stages.decode(stages.unprompted("none", stages.decodings.strategies), shard, out)


def split(run: Run, out: Path) -> None:
    stages, config = Stages(run), run.config
    if chosen := stages.given_split:
        splitting.require_known(chosen, list(stages.problems), config["split"])
    else:
        judged = stages.judged(stages.abridge) if config["abridge"] else []
        unsolved = {one.trial.task_id for one in judged if not one.score.correct}
        pool = [task for task in stages.problems if task not in unsolved]
        chosen = splitting.choose(
            pool, config["input_size"], config["split_seed"], abridged=config["abridge"]
        )
    write_json(out, chosen)


def generate(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    decode(
        run, stages.style.template().trials("none", [stages.inputs[shard]], stages.decodings.generate), out
    )


def select(run: Run, out: Path) -> None:
    stages, config = Stages(run), run.config
    pool = candidates.select(
        stages.judged(stages.generate, len(stages.inputs)),
        stages.problems,
        stages.style,
        count=config["candidates"],
        rule=config["candidate_rule"],
        seed=config["seed"],
        broken=read_broken(run),
    )
    write_records(out, "candidates", [pool])


def evaluate(run: Run, shard: int, out: Path) -> None:
    """Whole prompts are dealt to the shards, so that each demonstration is computed once."""
    stages = Stages(run)
    pool, how = stages.pool, stages.decodings.test
    prompts = (*(() if stages.adaptive else pool.candidates), *pool.references)
    texts = {one.name: (one.statement, one.text) for one in prompts}  # a reference may equal a candidate
    wanted = ranking.pairwise(prompts, stages.inputs, stages.style, how)
    wanted += stages.style.template().trials(NO_PROMPT, stages.inputs, how)
    decode(run, deal(wanted, shard, run.config["shards"], lambda trial: texts.get(trial.label)), out)


def rank(run: Run, out: Path) -> None:
    stages = Stages(run)
    pool, chosen, how = stages.pool, stages.chosen, stages.decodings.test
    scores = ranking.by_label(stages.judged(stages.evaluate))
    if stages.adaptive:
        ranked = _halve(stages)
        scores |= {entry.name: list(entry.scores) for entry in ranked}
    else:
        ranked = ranking.rank(pool.candidates, scores, chosen.input)
    beside = ranking.entries([None, *pool.references], pool.candidates, scores, chosen.input)
    selection = Selection(chosen.input, chosen.held_out, chosen.abridged, how, pool.generation, tuple(ranked))
    write_records(out, "ranking", [replace(selection, beside=tuple(beside), adaptive=stages.adaptive)])


def _halve(stages: Stages) -> list[Entry]:
    generator = open_generator(stages.run.model)
    with open_judge(stages.run) as judge:

        def scores(survivors: Sequence[Candidate], how: Decoding) -> ranking.Scores:
            decoded = trials.decode(generator, ranking.pairwise(survivors, stages.inputs, stages.style, how))
            return ranking.by_label(trials.validate(judge, stages.problems, decoded))

        return ranking.rank_adaptively(
            stages.pool.candidates, stages.chosen.input, stages.decodings.test, scores
        )


def ablation(run: Run, out: Path) -> None:
    found = Stages(run).selection
    sizes = [] if found.adaptive else ablating.ablate(found.ranking, found.input, run.config["seed"])
    write_records(out, "ablation", sizes)


def tree(run: Run, out: Path) -> None:
    """The search that found the winner, replayed from the store."""
    stages, trees = Stages(run), []
    if stages.decodings.generate.method == "hpb":
        task = stages.selection.ranking[0].task_id
        (found,) = (j for j in stages.judged(stages.generate, len(stages.inputs)) if j.trial.task_id == task)
        limbs = (
            Limb(
                b.start,
                b.parent,
                b.tokens,
                b.logprob,
                None if b.sample is None else found.verdicts[b.sample].passed,
            )
            for b in LocalModel(run.model).tree(found.trial.request)
        )
        trees.append(Tree(found.trial.task_id, tuple(limbs)))
    write_records(out, "tree", trees)


def held_out(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    stages.decode(stages.tests(testing.PAPER, stages.decodings.test), shard, out)


def extras(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    how = stages.decodings
    transfer = [trial for other in how.transfer for trial in stages.tests(testing.PRIMARY, other)]
    rivals = stages.tests(testing.BASELINES, how.test) + stages.tests(["worst"], how.test, dropped=True)
    stages.decode(rivals + transfer + stages.unprompted("bare", how.bare_strategies), shard, out)


def sweep(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    stages.decode(stages.of_given(stages.decodings.sweep), shard, out)


def prompts(run: Run, shard: int, out: Path) -> None:
    stages = Stages(run)
    stages.decode(stages.of_given([stages.decodings.test]), shard, out)


def greedy(run: Run, shard: int, out: Path) -> None:
    """Published scores use the whole benchmark, and no header."""
    stages = Stages(run)
    problems = usable_problems(run).values()
    stages.decode(stages.style.bare.template().trials("bare", problems, stages.decodings.greedy), shard, out)

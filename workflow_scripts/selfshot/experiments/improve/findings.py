"""What `improve` found, in words."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from selfshot.analysis.findings import Finding, within
from selfshot.analysis.tables import counts
from selfshot.analysis.words import TOO_FEW, VERDICTS, Headline, count, difference
from selfshot.evaluation.record import Arm, Evaluation
from selfshot.experiments.improve.record import Improvement
from selfshot.files import digest
from selfshot.optimizers import race
from selfshot.problems import identity
from selfshot.solvers.nearest import Nearest, NearestSearch
from selfshot.solvers.recipe_file import Origin


def against_baseline(run: Improvement, scored: Evaluation) -> dict[str, Finding]:
    """By recipe. The chosen one's comparison is primary, and the others are corrected for their number."""
    baseline, *others = scored.arms
    return {
        arm.name: replace(within(scored, arm, baseline), family=1 if arm is run.winner else len(others))
        for arm in others
    }


def headline(run: Improvement, primary: Finding | None) -> Headline:
    solved = f"solves {run.baseline.solved} of {count(len(run.task_ids), 'test problem')}"
    baseline = "your prompt" if run.prompt or run.found.budget else "greedy decoding"
    if primary is None:
        evidence = (
            f"no recipe solved more training problems. It {solved}, for {_cost(run, run.baseline)} each."
        )
        return Headline(f"Keep {baseline}", evidence)
    advice, c = "" if primary.is_gain else f"Keep {baseline} for now. ", primary.comparison
    recipe = f'the recipe "{run.winner.name}" solves {run.winner.solved}'
    return Headline(
        f"{advice}{baseline.capitalize()} {solved}, and {recipe}",
        f"{_difference(primary)}. It fixes {c.better} and breaks {c.worse}.{TOO_FEW * c.too_few}",
    )


def cost_words(run: Improvement, scored: Evaluation) -> Iterator[str]:
    if run.winner is run.baseline:
        return
    yield f"For a problem it spends {_cost(run, run.winner)}, and greedy {_cost(run, run.baseline)}."
    for arm in scored.arms:
        if arm not in (run.winner, run.baseline) and arm.decoding.method == "sampling":
            yield (
                f"The best plain sampling of the race ({arm.decoding.strategy}), choosing by the same "
                f"examples, solves {arm.solved} for {_cost(run, arm)}. "
                f"The recipe differs from it by {_difference(within(scored, run.winner, arm))}."
            )


def prompt_words(run: Improvement, found: Mapping[str, Finding]) -> Iterator[str]:
    arm, _ = run.exported
    if arm is not run.baseline:
        tokens = count(round(abs(run.added_tokens)), "prompt token")
        added = f"adds {tokens} to" if run.added_tokens >= 0 else f"saves {tokens} on"
        yield f'prompt.json holds the prompt "{arm.name}", which {added} each call.'
    if arm not in (run.baseline, run.winner):
        yield f"With one call for a problem it solves {arm.solved}: {_difference(found[arm.name])}."
    if isinstance(run.chosen.solver, Nearest | NearestSearch):
        yield "The recipe's demonstrations differ by problem, so only recipe.json holds them."
    if (rewrites := run.found.rewrites) and not rewrites.written and rewrites.before < rewrites.problems:
        yield "No instruction was written: raise `making_tokens`, or rewrite with a longer context."
    elif rewrites and 2 * rewrites.unusable > rewrites.written:
        yield "Most rewritten instructions were cut off, empty or too long: see `rewrite_max_tokens`."
    if run.found.rewriter:
        cost = run.found.rewriting_cost
        yield (
            f"For rewriting, {run.found.rewriter} took {cost.prompt:,.0f} prompt and {cost.written:,.0f} "
            "completion tokens, which `usage` includes."
        )
    if run.found.verified == 0:
        yield "No program passed its tests while prompts were made, so there is no demonstration to show."


def prompt_search_words(run: Improvement) -> Iterator[str]:
    found = run.found
    yield (
        f"Prompts were made from {count(len(found.problems), 'training problem')} that the race did not use, "
        f"for {found.tokens:,} tokens of a budget of {found.budget:,}."
    )
    if rewrites := found.rewrites:
        best = f"the best solved {rewrites.after}" if rewrites.after > rewrites.before else "none solved more"
        yield (
            f"Your instruction solved {rewrites.before} of {rewrites.problems}. Of "
            f"{count(rewrites.written, 'rewritten one')}, {best}."
        )
    if found.verified:
        yield f"Demonstrations came from the verified programs of {count(found.verified, 'problem')}."


def caveats(run: Improvement, origin: Origin) -> Iterator[str]:
    if (lacking := len(run.task_ids) - run.with_examples) > 0:
        yield f"There are no examples to check a program against in {count(lacking, 'test problem')}."
    if run.shown is not None:
        yield f"The examples that chose the programs show {run.shown:.0%} of the tests that scored them."
    if run.all_shown:
        yield f"Left out for showing all their tests: {count(run.all_shown, 'problem')}."
    problems, statements = [run.problems[name] for name in run.task_ids], set(origin.training.values())
    if seen := sum(identity(p) in origin.training or digest(p.statement) in statements for p in problems):
        yield f"The recipe was chosen on {seen} of these problems, which flatters it."
    if run.known:
        yield f"Left out, as your prompt shows or was chosen on them: {count(run.known, 'test problem')}."
    if run.standings and (most := run.race.mean_cost) and run.cost(run.winner) > most:
        yield f"On the test problems it cost more than `mean_cost`, {run.race.tariff.words(most)}."
    if origin.model != run.provenance.model:
        yield f"The recipe was chosen for another model, {origin.model}."


def race_words(run: Improvement) -> Iterator[str]:
    if run.standings:
        problems, spent = max(map(len, run.standings.values())), sum(map(race.tokens, run.standings.values()))
        yield (
            f"{count(len(run.standings), 'recipe')} raced on up to {count(problems, 'training problem')} "
            f"from {run.source}, for {spent:,} tokens of a budget of {run.race.budget:,}."
        )
    if run.overlapping:
        yield f"Left out for being like a test problem: {count(run.overlapping, 'training problem')}."


def _cost(run: Improvement, arm: Arm) -> str:
    means = counts(arm.scores)
    tokens = f"{means['written tokens']:,.0f} written and {means['prompt tokens']:,.0f} prompt tokens"
    return f"{tokens} ({run.race.tariff.words(run.cost(arm))})"


def _difference(finding: Finding) -> str:
    return f"{difference(finding.comparison)}, which is {VERDICTS[finding.comparison.verdict]}"

"""From a finished experiment to its report, summary and samples."""

from pathlib import Path

from selfshot.analysis import words
from selfshot.analysis.exports import write_results, write_samples
from selfshot.analysis.metrics import PASS_1
from selfshot.analysis.report import Block, Listing, Report, Section, failures
from selfshot.experiments.fewshot import choosing_report, figures, tables
from selfshot.experiments.fewshot.claims import claims_table
from selfshot.experiments.fewshot.findings import WEIGHTED_NOTE, Finding, comparisons_table, findings
from selfshot.experiments.fewshot.record import Experiment, Selection
from selfshot.experiments.fewshot.tree_figure import tree


def publish(experiment: Experiment, folder: Path) -> bool:
    """Return whether there is a winner that beat the baseline."""
    found = findings(experiment)
    report = build_report(experiment, found)
    primary, selection = (
        next((finding for finding in found if finding.kind == "primary"), None),
        experiment.selection,
    )
    recommended = primary and _is_recommended(primary)
    fields: dict[str, object] = {
        "best": primary and primary.arm.name,
        "primary": primary and primary.comparison,
        "recommended": recommended,
        "choosing": experiment.choosing and choosing_report.Gain.of(experiment.choosing),
        "split": selection and {"input": selection.input, "held_out": selection.held_out},
    }
    spoken_of = [primary] if primary else sorted(found, key=_urgency)
    fields["losses"] = [f.arm.name for f in spoken_of if f.comparison.verdict == "loss"]
    pairs = [(finding.arm, finding.against) for finding in spoken_of]
    write_results(folder, experiment, report, fields, pairs, (finding.warning for finding in spoken_of))
    if selection or experiment.target == "greedy":
        write_samples(experiment.arms[0].attempts, folder / "samples", "baseline")
    if primary:
        write_samples(primary.arm.attempts, folder / "samples", "best")
    return bool(recommended)


def _is_recommended(primary: Finding) -> bool:
    return primary.comparison.verdict == "gain" and not primary.warning


def build_report(experiment: Experiment, found: list[Finding]) -> Report:
    if experiment.selection:
        answer, sections = _fewshot(experiment, experiment.selection, found)
    else:
        answer, sections = {"sweep": _sweep, "prompts": _prompts, "greedy": _greedy}[experiment.target](
            experiment, found
        )
    shown = experiment.arm("best") or experiment.arms[0]
    if failing := failures(shown.attempts):
        lead = f"The first failing sample with {shown.called}, for {words.count(len(failing), 'problem')}."
        sections.append(Section("Failing samples", [lead, *failing]))
    provenance = experiment.provenance
    return Report(
        f"selfshot: {provenance.model} on {provenance.problems}", answer, sections, provenance.shown()
    )


Body = tuple[list[Block], list[Section]]


def _fewshot(experiment: Experiment, selection: Selection, found: list[Finding]) -> Body:
    primary = next(finding for finding in found if finding.kind == "primary")
    c, best, decoding = primary.comparison, primary.arm, primary.arm.decoding
    advice = "" if _is_recommended(primary) else "Keep your current prompt. "
    answer: list[Block] = [
        advice + words.sentence(f"Prompt {best.name}", primary.against.called, c),
        f"{_standing(selection)} was tested on {_tested_on(selection)} "
        f"({decoding}): better on {c.better}, worse on {c.worse}, "
        f"the same on {c.problems - c.better - c.worse}." + (f" {WEIGHTED_NOTE}" if c.weighted else ""),
        *(
            words.sentence("By the metric that chose it, it", f.against.called, f.comparison, f.metric.name)
            for f in found
            if f.kind == "selection" and f.against is primary.against
        ),
        *experiment.caveats,
        figures.headline(found),
        *([choosing_report.sentences(experiment.choosing)] if experiment.choosing else []),
        figures.paired(primary),
        Listing(f"Prompt {best.name}", best.text.rstrip(), open=True),
    ]
    tested: list[Block] = [comparisons_table(found), tables.held_out(experiment, selection)]
    if experiment.target == "extended":
        others = [arm for arm in experiment.arms if arm.decoding != decoding]
        tested.append(tables.scores("transfer", "The winner under other decodings.", others, found))
    chosen: list[Block] = [
        tables.candidates(selection),
        tables.input_set(selection),
        figures.prompts(selection),
        figures.heatmap(selection),
        figures.ablation(selection),
        tables.ablation(selection),
    ]
    searched: list[Block] = [
        *tables.strategies(experiment.strategies, selection),
        figures.problems(experiment.strategies, selection),
        figures.discovery(experiment.strategies, words.unit(experiment.provenance.counts_tokens)),
        tree(experiment.tree),
    ]
    listings = [
        Listing(
            f"{rank}. {entry.name}: {selection.metric} {entry.metrics[selection.metric]:.4f}",
            entry.program.strip("\n"),
        )
        for rank, entry in enumerate(selection.ranking, 1)
    ]
    return answer, [
        Section("On unseen problems", tested),
        Section("Choosing by examples", [choosing_report.table(experiment.choosing)]),
        Section("Selection", chosen),
        Section("Search", searched),
        Section("The paper's claims", [claims_table(experiment, found)]),
        Section("Candidates", [tables.ranking(selection), *listings]),
    ]


def _standing(selection: Selection) -> str:
    candidates, tied = words.count(len(selection.ranking), "candidate"), len(selection.leaders)
    inputs = words.count(len(selection.input), "input problem")
    inputs += f" of the {selection.source} split" if selection.source else ""
    if tied == 1:
        return f"It came first of {candidates} on {inputs}, and"
    return f"On {inputs}, {tied} of {candidates} tied for first place. It was the earliest of them, and"


def _tested_on(selection: Selection) -> str:
    if selection.abridged:
        return "all the others"
    return "the test problems alone" if selection.source else "the held-out problems"


def _urgency(finding: Finding) -> tuple[int, bool]:
    """Losses, gains, and then the rest. Among those, the user's prompts come before no prompt."""
    rank = ("loss", "gain", "not distinguishable").index(finding.comparison.verdict)
    return rank, finding.arm.role == "none"


def _prompts(experiment: Experiment, found: list[Finding]) -> Body:
    arms, ordered = experiment.arms, sorted(found, key=_urgency)
    sentences = [
        words.sentence(
            f.arm.called.capitalize() if f.arm.role == "none" else f"Prompt {f.arm.name}",
            f.against.called,
            f.comparison,
        )
        for f in ordered
    ] or [_score(experiment)]
    # Programs read only the first block, so it holds every verdict.
    decided = max(1, sum(f.comparison.verdict != "not distinguishable" for f in found))
    sentences[:decided] = [" ".join(sentences[:decided])]
    table = tables.scores("prompts", "The given prompts, on problems that none came from.", arms, found)
    return [*sentences, *experiment.caveats, figures.headline(found)], [
        Section("Scores", [table, comparisons_table(found)]),
        Section("Prompts", [Listing(arm.called, arm.text.rstrip()) for arm in arms if arm.text]),
    ]


def _greedy(experiment: Experiment, found: list[Finding]) -> Body:
    table = tables.scores("greedy", "Greedy decoding on the whole benchmark.", experiment.arms, found)
    return [_score(experiment)], [Section("Scores", [table])]


def _sweep(experiment: Experiment, found: list[Finding]) -> Body:
    arms = experiment.arms
    ends = (pick(arms, key=lambda arm: PASS_1.mean(arm.scores)) for pick in (min, max))
    low, high = (f"{PASS_1.mean(a.scores):.2%} ({a.called}, {a.decoding})" for a in ends)
    answer = f"On {words.count(len(arms[0].scores), 'problem')}, pass@1 runs from {low} to {high}."
    return [answer, figures.sweep(arms)], [Section("Scores", [tables.sweep(arms, found)])]


def _score(experiment: Experiment) -> str:
    arm = experiment.arms[0]
    solved = sum(score.correct > 0 for score in arm.scores)
    return (
        f"pass@1 is {PASS_1.mean(arm.scores):.2%} with {arm.called} ({arm.decoding}): "
        f"{solved} of {words.count(len(arm.scores), 'problem')} solved."
    )

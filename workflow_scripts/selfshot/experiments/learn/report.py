"""The report of `learn`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.axes import Axes

from selfshot.analysis import findings
from selfshot.analysis.confidence import Reliability
from selfshot.analysis.exports import write_results
from selfshot.analysis.figures import MARKERS, Chart, legend_above
from selfshot.analysis.findings import PRIMARY, Finding, within
from selfshot.analysis.report import Block, Report, failures
from selfshot.analysis.tables import COMPARISON_COLUMNS, COUNTS, Cell, Table, counts
from selfshot.analysis.words import TOO_FEW, VERDICTS, Headline, count, difference
from selfshot.evaluation.record import Arm, Evaluation
from selfshot.experiments.learn.record import GREEDY, SEARCH, Learned

HOW_TO_TRAIN = (
    "Set `weights` to the served model's hub name or folder and run again, which reuses this search. Or give "
    "training.jsonl to TRL's SFTTrainer or your provider's fine-tuning, with the loss on the answer alone."
)


def publish(run: Learned, folder: Path) -> list[str]:
    """Return the findings in words, for the model's card."""
    scored, history = replace(run.evaluation, caveats=tuple(_caveats(run))), run.history
    found = _trained_against_untrained(scored) if history.best else []
    forgot = _trained_against_untrained(run.forgetting) if run.forgetting else []
    said = [f"With greedy decoding, {_change(each)}." for each in found[1:]]
    said += [
        f"On {run.forgetting.provenance.problems}, greedily, {_change(f)}." for f in forgot if run.forgetting
    ]
    arms = _arms("arms", "The test problems, with one program for each.", scored.arms, found)
    others = run.forgetting.arms if run.forgetting else ()
    second = _arms("second", "The second problem set, which took no part in training.", others, forgot)
    if not others:
        second = replace(second, notes=["None was scored: `second_problems` names one for a trained model."])
    rounds, headline = _rounds(run), _headline(run, found)
    reliability = Reliability.of(run.calibrated, run.tests[history.is_gain])
    sections: dict[str, list[Block]] = {
        "Scores": [arms],
        "Rounds": [_division(run), rounds],
        **reliability.section(),
        "What was forgotten": [second],
        **failures(scored.delivered[0]),
    }
    answer: list[Block] = [*(said if found else [HOW_TO_TRAIN]), *reliability.words(), _chart(run)]
    report = Report("selfshot learn", [headline], answer, sections, [rounds, arms])
    fields = {
        "recommended": history.is_gain,
        "round": history.best or None,
        "programs": len(run.programs),
        "baseline": counts(scored.arms[0].scores),
        "chosen": counts(scored.arms[bool(found)].scores),
        "primary": found[0].comparison if found else None,
        "greedy": found[1].comparison if found else None,
        "second": forgot[0].comparison if forgot else None,
        "confidence": reliability.summary(),
    }
    write_results(folder, scored, report, fields, found)
    return [str(headline), *said, _division(run), arms.markdown()]


def _trained_against_untrained(run: Evaluation) -> list[Finding]:
    pairs = enumerate(zip(run.arms[1::2], run.arms[::2], strict=True))
    return [within(run, new, old, kind="" if place else PRIMARY) for place, (new, old) in pairs]


def _headline(run: Learned, found: Sequence[Finding]) -> Headline:
    if not found:
        problems = count(len({each.task_id for each in run.programs}), "problem")
        held = f"training.jsonl holds {count(len(run.programs), 'verified program')} for {problems}."
        return Headline("Nothing was trained, as the model is served and there are no `weights`", held)
    best, scores = run.history.best, run.history.scores
    validated = f"{scores[best][0]} of {count(len(run.tasks.validation), 'validation problem')}"
    advice = f"Round {best} is chosen: it solved {validated}, and the untrained model {scores[0][0]}"
    if not run.history.is_gain:
        advice = f"Keep the untrained model. It solved {scores[0][0]}, and the best round {validated}"
    return Headline(
        advice,
        f"with the search on the test problems, {_change(found[0])}.{TOO_FEW * found[0].comparison.too_few}",
    )


def _change(finding: Finding) -> str:
    c = finding.comparison
    return (
        f"training takes it from {finding.against.solved} to {finding.arm.solved} of {c.problems}, "
        f"fixing {c.better} and breaking {c.worse}: {difference(c)}, which is {VERDICTS[c.verdict]}"
    )


def _division(run: Learned) -> str:
    tasks = run.tasks
    return (
        f"From {tasks.divided.source}, {count(len(tasks.training), 'problem')} trained and "
        f"{len(tasks.validation)} validated. Left out for being like a test or validation problem: "
        f"{tasks.divided.overlapping}."
    )


def _caveats(run: Learned) -> Iterator[str]:
    divided = run.tasks.divided
    if lacking := sum(not task.examples for task in divided.test):
        yield f"There are no examples to check a program against in {count(lacking, 'test problem')}."
    if divided.shown:
        yield f"Left out for showing all their tests: {count(divided.shown, 'problem')}."
    if divided.known:
        yield f"Left out, as your prompt shows or was chosen on them: {count(divided.known, 'test problem')}."


def _arms(name: str, caption: str, arms: Sequence[Arm], found: Sequence[Finding]) -> Table:
    by_arm = {finding.arm.name: finding for finding in found}
    rows: list[list[Cell]] = [
        [arm.name, *map(round, counts(arm.scores).values()), *findings.cells(by_arm.get(arm.name))]
        for arm in arms
    ]
    note = "Tokens are means for a problem. A difference is from the untrained model under the same recipe."
    return Table(name, caption, ("arm", *COUNTS, *COMPARISON_COLUMNS), rows, [note, *findings.notes(found)])


def _rounds(run: Learned) -> Table:
    scores = run.history.scores
    rows: list[list[Cell]] = [[0, 0, 0, 0, 0, *scores[0]]] if scores else []
    for number, (searched, programs) in enumerate(zip(run.searches, run.sets, strict=True), 1):
        if searched:
            written = sum(each.outcome.forward_passes for each in searched)
            row = [number, len(searched), written, len({each.task_id for each in programs}), len(programs)]
            rows.append([*row, *(scores[number] if number < len(scores) else (None, None))])
    columns = ("round", "searched", "written tokens", "solved so far", "programs", SEARCH, GREEDY)
    notes = [
        "Round 0 is the untrained model. The last two columns are validation problems solved. They chose the "
        "round, so they flatter it. A round that finds no new program is not trained."
    ]
    return Table(
        "rounds", "The rounds, on training and validation problems.", columns, rows, notes, within=None
    )


def _chart(run: Learned) -> Chart:
    if not (scores := run.history.scores):
        return Chart.absent("rounds", "Nothing was trained.")

    def draw(axes: Axes) -> None:
        for name, solved, marker in zip((SEARCH, GREEDY), zip(*scores, strict=True), MARKERS, strict=False):
            axes.plot(solved, marker=marker, label=name)
        axes.set(xlabel="Round", ylabel=f"Solved, of {len(run.tasks.validation)}", xticks=range(len(scores)))
        axes.set(ylim=(0, 1.1 * max(1, *map(max, scores))))
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        legend_above(axes)

    return Chart(
        "rounds", "Validation problems solved after each round. Round 0 is the untrained model.", draw
    )

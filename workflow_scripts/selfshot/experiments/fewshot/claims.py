"""The few-shot paper's claims, each beside this run's result."""

from dataclasses import dataclass
from statistics import fmean

from selfshot.analysis.claims import claim_row, table_of, with_ratio
from selfshot.analysis.statistics import Conclusion
from selfshot.analysis.tables import Cell, Table
from selfshot.experiments.fewshot.findings import Finding, Kind, notes
from selfshot.experiments.fewshot.record import Experiment


@dataclass(frozen=True)
class Claim:
    text: str
    paper: tuple[float, float] | None  # its value and baseline, for GPT-J 6B
    evidence: tuple[Kind, str, str, str]  # the finding that tests it: kind, sides and metric
    predicts: Conclusion = "gain"


CLAIMS = (
    Claim("HPB beats sampling in pass@1", (0.0639, 0.0427), ("search", "none", "none", "pass@1")),
    Claim("... counting unfinished sequences as failures", None, ("search", "none", "none", "strict pass@1")),
    Claim(
        "HPB finds more correct samples per quota", (73.6897, 36.6897), ("search", "none", "none", "correct")
    ),
    Claim("... counting repeated samples once", None, ("search", "none", "none", "distinct correct")),
    Claim("The best prompt beats no prompt", (0.2981, 0.2703), ("primary", "best", "none", "pass@1")),
    Claim(
        "The best prompt beats the reference", (0.2981, 0.2755), ("selection", "best", "reference", "pass@1")
    ),
    Claim("The worst prompt harms", (0.2326, 0.2703), ("prompt", "worst", "none", "pass@1"), "loss"),
    Claim("Selection improves with N", None, ("selection", "best", "first", "pass@1")),
)


def claims_table(experiment: Experiment, found: list[Finding]) -> Table:
    evidence = {(f.kind, f.arm.role, f.against.role, f.metric.name): f for f in found}
    rows: list[list[Cell]] = []
    for claim in CLAIMS:
        finding = evidence.get(claim.evidence)
        comparison, biased = (finding.comparison, finding.biased) if finding else (None, False)
        rows.append(claim_row(claim.text, claim.paper, claim.predicts, comparison, biased=biased))
    if (selection := experiment.selection) and len(selection.ablation) > 1:
        last, first = (fmean(selection.winners(selection.ablation[i])) for i in (-1, 0))
        ours: list[Cell] = [len(selection.input), *with_ratio(last, first), last - first]
        rows.append(["Selection improves with N, in-sample", *[None] * 3, *ours, None, None, "descriptive"])
    explanation = (
        "The paper's first claim is on all 164 problems of HumanEval and the others on its 29 held-out ones, "
        "so compare ratios. Its ablation is in-sample, where the whole input set cannot lose; the extended "
        "target tests that claim on unseen problems, against the first correct sample, the choice at N = 1."
    )
    return table_of("GPT-J 6B", rows, [explanation, *notes(found)])

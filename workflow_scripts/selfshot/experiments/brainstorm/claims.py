"""The BRAINSTORM paper's claims, each beside this run's result."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfshot.analysis.claims import claim_row, table_of
from selfshot.analysis.metrics import PASS_ANY, pass_at
from selfshot.analysis.statistics import Comparison, Conclusion, compare_scores
from selfshot.analysis.tables import Table
from selfshot.evaluation.trials import Score
from selfshot.experiments.brainstorm.methods import MethodName
from selfshot.experiments.brainstorm.study import Study
from selfshot.experiments.brainstorm.tables import Contrast, no_ranker


@dataclass(frozen=True)
class ThoughtClaim:
    text: str
    paper: tuple[float, float] | None  # its value and baseline, for ChatGPT
    method: MethodName = "ranked thought"
    against: MethodName = "direct"
    k: int | None = 1  # None for pass@any
    levels: tuple[str, ...] = ()  # the difficulties that it is about, if not all
    predicts: Conclusion = "gain"


CLAIMS = (
    ThoughtClaim("The ranked thought beats direct code in pass@1", (0.070, 0.045)),
    ThoughtClaim("... in pass@5", (0.147, 0.093), k=5),
    ThoughtClaim("... in pass@100", (0.293, 0.182), k=100),
    ThoughtClaim("... in pass@any", (0.321, 0.212), k=None),
    ThoughtClaim("The ranked thought beats chain of thought", (0.070, 0.029), against="chain of thought"),
    ThoughtClaim("The ranked thought beats a random one", None, against="random thought"),
    ThoughtClaim("Chain of thought lowers pass@1", (0.029, 0.045), "chain of thought", predicts="loss"),
    ThoughtClaim(
        "Thoughts help on hard problems", (0.059, 0.044), levels=("competition", "hard", "harder", "hardest")
    ),
    ThoughtClaim(
        "Thoughts harm on simple problems", (0.465, 0.518), levels=("introductory", "easy"), predicts="loss"
    ),
)
# Those that `tables.contrasts` does not compare.
_ADDED = sum(bool(claim.levels) or claim.against == "chain of thought" for claim in CLAIMS)


def claims_table(study: Study, contrasts: Sequence[Contrast]) -> Table:
    made = {(c.method, c.against, c.metric.name): c.comparison for c in contrasts}
    n, family = study.counts.programs_per_method, contrasts[-1].comparison.family + _ADDED

    def scores(method: MethodName, levels: Sequence[str]) -> list[Score]:
        results = study.of(method)
        return [r.judged.score for r in results if not levels or (r.task.difficulty or "").lower() in levels]

    def evidence(claim: ThoughtClaim) -> Comparison | None:
        k, ours = claim.k or n, scores(claim.method, claim.levels)
        if k > n or not ours:
            return None
        metric = PASS_ANY if k == n > 1 else pass_at(k)
        known = None if claim.levels else made.get((claim.method, claim.against, metric.name))
        return known or compare_scores(ours, scores(claim.against, claim.levels), metric, family=family)

    notes = [
        "The paper's figures are on the test split of CodeContests with 200 programs, and in the last two "
        "rows on APPS's competition and introductory problems, so compare ratios. Scores are pass@1 unless "
        f"the claim says otherwise. A pass@k is not tested where k exceeds this run's {n} programs.",
        f"Rows that the table of comparisons lacks are corrected (Bonferroni) for {family} comparisons.",
        *no_ranker(study),
    ]
    return table_of("ChatGPT", [claim_row(c.text, c.paper, c.predicts, evidence(c)) for c in CLAIMS], notes)

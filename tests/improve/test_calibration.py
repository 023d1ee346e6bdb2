"""Fitting a confidence to sums, on some of which a program that ignores `b` passes the example by luck."""

from dataclasses import replace

import pytest

from selfshot.analysis.confidence import Reliability
from selfshot.evaluation.session import Session
from selfshot.judge import Judge, JudgeSettings
from selfshot.optimizers import calibration
from selfshot.optimizers.calibration import Calibrated
from selfshot.optimizers.logistic import Labelled, fitted, shifted
from selfshot.optimizers.training import Training
from selfshot.problems import Problem, Script
from selfshot.solvers.confidence import Confidence, Term
from selfshot.solvers.recipe import Recipe
from solvers.scripted import Scripted, bodies
from solvers.test_confidence import SEARCH, TASK

RECIPE = Recipe("search", SEARCH, programs=1)
LUCKY, RIGHT, WRONG = "a * 2", "a + b", "a - b"


class ByProblem(Scripted):
    """Greedy is lucky on every second problem."""

    def outcome(self, request):
        self.completions = bodies(*([LUCKY, WRONG, RIGHT] if int(request.name) % 2 else [RIGHT]))
        return super().outcome(request)


@pytest.fixture(scope="module")
def training():
    with Judge(JudgeSettings()) as judge:

        def made(hidden=lambda n: 5, count=24):
            problems = (
                Problem(
                    **vars(replace(TASK, task_id=str(n))), tests=Script(f"assert add(2, 3) == {hidden(n)}")
                )
                for n in range(count)
            )
            return Training(Session(ByProblem(), judge), {each.task_id: each for each in problems})

        yield made


def test_a_model_that_beats_the_rate_is_kept_and_searching_on_is_paid_from_the_quota(training):
    own = training()
    found = calibration.calibrate(RECIPE, own, 10**6)
    confidence, scores = found.confidence, found.validation
    assert (confidence.passing, confidence.right, confidence.doubt) == (24, 12, 0.5)
    assert confidence.terms["unused"].weight < 0 and scores.loss < 0.3 < 0.69 < scores.rate_loss
    assert (scores.solved, scores.solved_on, found.of(RECIPE).solver.decoding.quota) == (12, 24, 50)
    tested = Reliability.of(found, own.judged([(found.of(RECIPE), task) for task in own.tasks[:4]]))
    assert tested.right == [True] * 4 and min(tested.chances) > 0.5


def test_where_the_evidence_tells_nothing_the_rate_stands_alone(training):
    found = calibration.fit(RECIPE, training(lambda n: (5, 4, 0, 0)[n % 4]))
    assert found.confidence == Confidence(24, 12) and found.validation.loss >= found.validation.rate_loss


def test_where_every_program_is_right_no_model_is_fitted(training):
    assert calibration.fit(RECIPE, training(lambda n: 4 if n % 2 else 5)).confidence == Confidence(24, 24)


def test_few_problems_give_the_rate_and_the_budget_holds(training):
    found = calibration.calibrate(RECIPE, training(), 200)
    spent = sum(each.outcome.forward_passes + each.outcome.prompt_tokens for each in found.trials)
    assert 150 < spent <= 200 and found.confidence.passing == len(found.problems)
    assert not (found.confidence.terms or found.validation)
    assert calibration.calibrate(RECIPE, training(), 0).confidence.passing == 0


def test_another_models_validation_problems_decide_what_is_kept(training):
    earlier = calibration.fit(RECIPE, training())
    kept = calibration.carry_over(earlier, RECIPE, training(count=12)).confidence
    assert (kept.terms, kept.passing, kept.right, kept.doubt) == (earlier.confidence.terms, 12, 6, 0.5)
    assert calibration.carry_over(earlier, RECIPE, training(count=4)).confidence == Confidence(4, 2)
    opposite = calibration.carry_over(earlier, RECIPE, training(lambda n: 4, count=12))
    assert opposite.confidence == Confidence(12, 6)
    # One lucky program is the right one here, so searching on from it loses its problem.
    losing = calibration.carry_over(earlier, RECIPE, training(lambda n: 4 if n == 1 else 0 if n % 2 else 5))
    assert (losing.validation.solved, losing.validation.solved_on) == (13, 12)
    assert losing.confidence.terms and not losing.confidence.doubt


def test_the_fit_recovers_known_shares_and_a_shift_follows_new_ones():
    def programs(loops, right, of=1000):
        return [Labelled({"loops": loops, "first": 1}, n < right, 1) for n in range(of)]

    model = fitted(Confidence(1, 1), programs(0, 200) + programs(1, 900))
    assert list(model.terms) == ["loops"]
    assert [model.of({"loops": n}) for n in (0, 1)] == pytest.approx([0.2, 0.9], abs=0.005)
    assert shifted(model, programs(1, 600)).of({"loops": 1}) == pytest.approx(0.6, abs=0.005)


def test_the_auc_counts_ties_as_half():
    model = Calibrated(Confidence(1, 1, 0, {"loops": Term(1, 0)}))
    summary = Reliability(model, [0.9, 0.85, 0.4, 0.4, 0.1], [True, False, True, False, False]).summary()
    assert summary["auc"]["low"] < summary["auc"]["value"] == 4.5 / 6 < summary["auc"]["high"]
    assert summary["sure"] == {"passing": 2, "right": 1}

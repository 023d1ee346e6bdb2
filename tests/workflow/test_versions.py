from selfshot.problems import extraction
from selfshot.workflow.stage import TrialStage
from workflow.test_plan import moved, plans


def test_a_new_way_to_read_replies_moves_the_stages_that_read_them(monkeypatch):
    before = plans()
    solving = {name for name, stage in before.stages.items() if isinstance(stage, TrialStage)}
    monkeypatch.setattr(extraction, "METHOD_VERSION", extraction.METHOD_VERSION + 1)
    after = plans()
    assert all(before.stages[name].key != after.stages[name].key for name in solving)
    assert moved(before, after) - solving == {"brainstorm_think"}

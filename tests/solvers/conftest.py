import pytest

from selfshot.judge import Judge, JudgeSettings


@pytest.fixture(scope="module")
def judge():
    with Judge(JudgeSettings()) as judge:
        yield judge

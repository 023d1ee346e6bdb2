"""Run untrusted programs against a problem's tests, in a sandbox."""

from selfshot.judge.policy import isolation
from selfshot.judge.pool import Judge
from selfshot.judge.settings import JudgeSettings
from selfshot.judge.verdict import Verdict

__all__ = ["Judge", "JudgeSettings", "Verdict", "isolation"]

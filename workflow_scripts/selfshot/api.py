"""The public Python API, described in docs/api.md. Every other module may change between releases."""

from selfshot.analysis.metrics import pass_at_k
from selfshot.errors import SelfshotError
from selfshot.judge import Judge, JudgeSettings, Verdict
from selfshot.models.requests import Decoding, Message, Outcome, Request, Sample
from selfshot.models.settings import ModelSettings
from selfshot.problems import Problem, ProblemSettings, load_problems
from selfshot.search.backends import open_generator

__all__ = [
    "Decoding",
    "Judge",
    "JudgeSettings",
    "Message",
    "ModelSettings",
    "Outcome",
    "Problem",
    "ProblemSettings",
    "Request",
    "Sample",
    "SelfshotError",
    "Verdict",
    "load_problems",
    "open_generator",
    "pass_at_k",
]

"""Problems, and a reader for each benchmark format."""

from selfshot.problems.loading import fingerprint, load_problems
from selfshot.problems.problem import Problem
from selfshot.problems.settings import ProblemSettings
from selfshot.problems.task import Example, Task
from selfshot.problems.tests import Calls, Case, Inputs, Pytest, Script, Stdin, Tests

__all__ = [
    "Calls",
    "Case",
    "Example",
    "Inputs",
    "Problem",
    "ProblemSettings",
    "Pytest",
    "Script",
    "Stdin",
    "Task",
    "Tests",
    "fingerprint",
    "load_problems",
]

"""`selfshot check`: try everything that a run needs, and estimate its cost."""

import argparse
from collections.abc import Sequence

from selfshot.cli.overrides import add_overrides, read_overrides
from selfshot.experiments.brainstorm.check import check as brainstorm
from selfshot.experiments.catalogue import PROPERTIES
from selfshot.experiments.fewshot.check import check as fewshot
from selfshot.experiments.improve.check import check as improve
from selfshot.workflow import launch
from selfshot.workflow.bundle import ROOT

CHECKS = {"all": fewshot, "brainstorm": brainstorm, "improve": improve}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="selfshot check",
        description="Try the problems, the sandbox and the model, and estimate a run's cost.",
    )
    parser.add_argument("target", nargs="?", choices=CHECKS, default="all", help="default: the few-shot run")
    add_overrides(parser)
    options = parser.parse_args(arguments)
    for line in CHECKS[options.target](launch.configure(ROOT, read_overrides(options), PROPERTIES)):
        print(line, flush=True)

"""`selfshot check`: try everything that a run needs, and estimate its cost."""

import argparse
import logging
from collections.abc import Sequence

from selfshot.cli.overrides import add_overrides, read_overrides, targets_first
from selfshot.experiments.catalogue import CATALOGUE
from selfshot.workflow import config
from selfshot.workflow.run import Run
from selfshot.workflow.targets import DEFAULT, target_named

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="selfshot check",
        description="Try the problems, the sandbox and the model, and estimate a run's cost.",
    )
    names = ["all", *(name for name in CATALOGUE.targets if name != DEFAULT)]
    parser.add_argument("target", nargs="?", choices=names, default="all", help="default: the few-shot run")
    add_overrides(parser)
    options = parser.parse_args(targets_first(arguments))
    overrides, typed = read_overrides(options)
    values = config.own(CATALOGUE.properties) | overrides
    target = CATALOGUE.targets[target_named(options.target, values)]
    CATALOGUE.require_read([target.name], values, typed)
    if note := CATALOGUE.unread_note([target.name], values):
        log.warning("%s", note)
    if options.target == "all":
        subject = "few-shot" if target.name == DEFAULT else "given prompts'"
        print(f"Checking the {subject} run; `selfshot check TARGET` checks another.", flush=True)
    for line in target.check(target.plan(Run(values))):
        print(line, flush=True)

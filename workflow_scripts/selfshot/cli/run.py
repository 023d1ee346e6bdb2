"""usage: selfshot run [TARGET] [--config KEY=VALUE ...] [--configfile FILE ...] [Snakemake's options]

Run the workflow in this folder, on all cores unless --cores says otherwise. Settings come from
./config.yaml, if there is one. After a run was killed, the same command finishes it.

targets:
  (none)      find a few-shot prompt and test it; with prompts=FILE, score that prompt instead
  improve     race ways of searching on training problems, and test the winner against greedy decoding
  extended    the same, with more strategies, baselines and decodings
  sweep       accuracy against cost, over quotas and distances
  greedy      plain greedy pass@1 on the whole benchmark
  brainstorm  the BRAINSTORM experiment
  study       one experiment on a grid of study_models, study_problems and study_seeds
  fetch       download the model, for machines without a network

examples:
  selfshot run --dry-run
  selfshot run improve --configfile presets/improve.yaml
  selfshot run --config problems=tasks.jsonl quota=500
  selfshot run extended --configfile presets/cpu.yaml
"""

import argparse
import gc
import logging
import sys
from collections.abc import Sequence

from selfshot.cli.overrides import add_overrides, read_overrides
from selfshot.cli.targets import targets_first
from selfshot.workflow.bundle import ROOT, locate
from selfshot.workflow.startup import collect_seldom


def main(arguments: Sequence[str]) -> None:
    if {"-h", "--help"} & set(arguments):
        print(__doc__, end="")
        return
    collect_seldom()
    arguments = targets_first(arguments)
    parser = argparse.ArgumentParser(prog="selfshot run", allow_abbrev=False, add_help=False)
    add_overrides(parser)
    read_overrides(parser.parse_known_args(arguments)[0])  # Snakemake meets a mistake there with a traceback
    from snakemake.cli import main as snakemake

    logging.root.handlers.clear()  # Snakemake's lines would appear twice
    sys.argv = [
        "snakemake",
        "--cores",
        "all",
        "--snakefile",
        str(ROOT / "Snakefile"),
        *map(locate, arguments),
    ]
    try:
        snakemake()
    finally:
        gc.freeze()  # or exiting walks every object once more

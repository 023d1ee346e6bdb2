"""A target typed after an option that takes several values, which Snakemake would read as one more."""

import re
from collections.abc import Sequence

from selfshot.workflow.bundle import ROOT

_AMOUNTS = ("--resources", "--res", "--default-resources", "--set-resources", "--set-threads")
_SETTINGS = ("--config", "-C", "--configfile", "--configfiles")


def targets_first(arguments: Sequence[str]) -> list[str]:
    """After settings only a rule's name is moved: any other word there is a mistake, with its own message."""
    targets: list[str] = []
    others: list[str] = []
    option = ""
    for word in arguments:
        option = word if word.startswith("-") else option
        follows_a_value = option and option not in (word, *others[-1:]) and "=" not in word
        is_target = follows_a_value and (option in _AMOUNTS or (option in _SETTINGS and word in _rules()))
        (targets if is_target else others).append(word)
    return targets + others


def _rules() -> set[str]:
    files = [ROOT / "Snakefile", *ROOT.glob("rules/*.smk")]
    return {name for file in files for name in re.findall(r"^ *rule (\w+):", file.read_text("utf-8"), re.M)}

"""Which candidate would have won with fewer input problems, from the scores already measured."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from selfshot.analysis.metrics import PASS_1, Metric
from selfshot.experiments.fewshot.ranking import imputed_means, matrix
from selfshot.experiments.fewshot.record import NO_PROMPT, Ablation, Entry

MAX_SUBSETS = 500  # of each size, which is all of them for up to 11 input problems


def ablate(
    ranking: Sequence[Entry], inputs: Sequence[str], seed: int = 0, metric: Metric = PASS_1
) -> list[Ablation]:
    """A subset uses only its own problems' candidates and columns. One without candidates picks no prompt."""
    candidates = sorted(ranking, key=lambda entry: entry.order)
    cells = matrix([entry.scores for entry in candidates], inputs, metric)
    sources = np.array([inputs.index(str(entry.task_id)) for entry in candidates])
    generator = random.Random(seed)

    def winner(subset: Sequence[int]) -> str:
        rows = np.flatnonzero(np.isin(sources, subset))
        if not rows.size:
            return NO_PROMPT
        return candidates[int(rows[imputed_means(cells[rows][:, list(subset)]).argmax()])].name

    def at(size: int) -> Ablation:
        places = range(len(inputs))
        subsets: Iterable[Sequence[int]] = combinations(places, size)
        if sampled := math.comb(len(inputs), size) > MAX_SUBSETS:
            subsets = (sorted(generator.sample(places, size)) for _ in range(MAX_SUBSETS))
        return Ablation(size, dict(Counter(map(winner, subsets))), sampled)

    return [at(size) for size in range(1, len(inputs) + 1)]

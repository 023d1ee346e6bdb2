"""What the host spends on a forward pass: real searches, replayed through the GPU's code path with no model.

    python benchmarks/host.py

The first run searches with the default model, and keeps its answers in `--record`. A replay does all that
the host does beside a card: it encodes the prompts, searches, plans slots, fills the padded inputs, reads the
chosen tokens and writes a new store. Looking the answers up is not counted. So that batches are full, each
search is replayed in several copies, whose prompts differ in their first token and so share nothing.
"""

import argparse
import gc
import statistics
import string
import sys
import tempfile
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch

from selfshot.models.local import choice, engine
from selfshot.models.local.card import LlamaShape
from selfshot.models.local.identity import config_of
from selfshot.models.local.queries import Prefix, Top
from selfshot.models.requests import DEFAULT_HEADER, Decoding, Request
from selfshot.models.scheduler import Memory
from selfshot.models.settings import ModelSettings
from selfshot.problems import ProblemSettings, load_problems
from selfshot.search.local_model import LocalModel
from selfshot.workflow.process import collect_seldom

# The problems, their copies, the decoding and the pruning
SEARCHES = {
    "HPB": (8, 4, Decoding("hpb", 1000, 100), "none"),
    "pruned": (24, 8, Decoding("hpb", 200, 100, temperature=0.5), "all"),
}
CACHE_TOKENS = 2**16
FIRST_WORD = DEFAULT_HEADER.split()[0]


class Replay(engine.Engine):
    """Its model computes nothing, and its card finds the recorded children to be the likeliest."""

    def __init__(self, settings, children, root):
        super().__init__(settings)
        self.root, self.originals = root, {}
        self.pad().uses_graphs = False
        self.children, self.steps, self.lookup_seconds = children, 0, 0.0

    def _load(self, settings):
        logits = torch.arange(2.0).repeat(1, 2**12, 1)
        return LlamaShape.of(config_of(settings)), lambda _, __, wanted, ___: logits[:, : len(wanted)]

    def _capacity(self, *_):
        return CACHE_TOKENS

    def choose(self, logits, queries, **_):
        began, count = time.process_time(), max(query.count for query in queries)
        table = torch.from_numpy(np.array([self._recorded(query, count) for query in queries], np.float32))
        self.likeliest = table[..., 1].contiguous(), table[..., 0].long()
        unmasked = [Top(query.prefix, query.count) for query in queries]
        self.steps += 1
        self.lookup_seconds += time.process_time() - began
        return choice.choose(logits, unmasked)

    def _recorded(self, query, count):
        """A guess that the recorded search did not make gets the end of the text, which is token 0."""
        children = self.children.get(self._original(query.prefix).key, [(0, 0.0)])[len(query.known) :][:count]
        return children + [(0, -torch.inf)] * (count - len(children))

    def _original(self, prefix):
        if prefix.parent and prefix.key not in self.originals:
            self.originals[prefix.key] = Prefix(self._original(prefix.parent), prefix.token)
        return self.originals.get(prefix.key, self.root)


def record(settings, requests):
    """The outcomes, and each explored node's children."""
    model, children = LocalModel(settings), {}
    outcomes = model.generate(requests)
    for request in requests:
        with model.prepare(request, Memory()).journal as journal:
            for entry in journal.read():
                children.setdefault(entry.node, []).extend(entry.children)
    return outcomes, children


def replay(settings, requests, children):
    """The outcomes, the CPU seconds, and the model that counted the rest."""
    with tempfile.TemporaryDirectory() as store:
        model = LocalModel(replace(settings, store=store))
        root = Prefix.of(model._vocabulary.encode(FIRST_WORD))
        card = model._engine = Replay(model.settings, children, root)
        gc.collect()
        gc.freeze()  # a job does so once it has imported torch, and has no record to look through
        with (
            patch.object(engine, "choose", card.choose),
            patch.object(choice, "largest", lambda *_: card.likeliest),
        ):
            began = time.process_time()
            outcomes = model.generate(requests)
            seconds = time.process_time() - began - card.lookup_seconds
        gc.unfreeze()
    return outcomes, seconds, model


def requests_of(name):
    count, _, decoding, pruning = SEARCHES[name]
    return [
        Request(problem.task_id, DEFAULT_HEADER + problem.prompt, "dedent", decoding, pruning=pruning)
        for problem in load_problems(ProblemSettings(limit=count))
    ]


def alone(settings):
    """Pruned searches one after another, as `solve` makes them, on the real model with the GPU's schedule."""
    requests = requests_of("pruned")[:4]
    model = LocalModel(replace(settings, store=None))
    card, passes = model.engine(), 0
    card.overlaps = True
    with patch.object(card, "start", wraps=card.start) as start:
        for request, expected in zip(requests, record(settings, requests)[0], strict=True):
            (outcome,) = model.generate([request])
            if [s.completion for s in outcome.samples] != [s.completion for s in expected.samples]:
                sys.exit(f"With guesses, {request.name} has other samples.")
            passes += outcome.forward_passes
    print(f"{passes:,} passes in {start.call_count:,} batches, which computed {model.stats.computed:,} nodes")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--record", default=".selfshot/store", help="a store, for the real searches")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="count the batches of lone searches instead")
    options = parser.parse_args()
    if min(options.batch_size, options.repeats) < 1:
        parser.error("counts must be at least 1")

    collect_seldom()  # as a job does
    settings = ModelSettings(device="cpu", dtype="float32", store=options.record)
    if options.alone:
        return alone(replace(settings, batch_size=options.batch_size))
    print("| Search | Passes | Computed | Batches | Microseconds a pass | Range |\n|" + " --- |" * 6)
    for name, (_, copies, *_) in SEARCHES.items():
        requests = requests_of(name)
        expected, children = record(settings, requests)
        requests = [
            replace(request, context=request.context.replace(FIRST_WORD, letter, 1))
            for letter in string.ascii_uppercase[:copies]
            for request in requests
        ]
        passes, costs = copies * sum(outcome.forward_passes for outcome in expected), []
        for _ in range(options.repeats):
            outcomes, seconds, model = replay(
                replace(settings, batch_size=options.batch_size), requests, children
            )
            if outcomes != copies * expected:
                sys.exit(f"The replay of {name} found other samples than the search.")
            costs.append(1e6 * seconds / passes)
        counts = f"{passes:,} | {model.stats.computed:,} | {model.engine().steps:,}"
        print(
            f"| {name} | {counts} | {statistics.median(costs):.0f} | {min(costs):.0f} to {max(costs):.0f} |"
        )


if __name__ == "__main__":
    main()

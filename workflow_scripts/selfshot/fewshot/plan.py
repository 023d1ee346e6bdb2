"""The few-shot stages' folders, each named by what determines it. Nothing here needs a job to have run."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from selfshot.analysis.experiment import Target
from selfshot.analysis.outputs import published
from selfshot.errors import SelfshotError
from selfshot.fewshot import given, split
from selfshot.fewshot.decodings import Decodings
from selfshot.fewshot.templates import Style
from selfshot.files import damaged, read_text
from selfshot.models.served.bodies import sample_count
from selfshot.workflow.publication import Publication
from selfshot.workflow.run import Folder, Run

FIRST_RUN_LIMIT = 64  # of HumanEval's problems, under `limit: auto`


class Plan:
    def __init__(self, run: Run) -> None:
        self.run, config = run, run.config
        style = config.fill(Style)
        chat = replace(style, header=None)
        self.style = chat if style.format == "chat" else Style(header=style.header)
        self.decodings = how = config.fill(Decodings)
        self.limit = (
            FIRST_RUN_LIMIT
            if (config["limit"], config["problems"].lower()) == ("auto", "humaneval")
            else None
        )
        self.given_split = (
            split.parse(run.files[config["split"]], config["split"]) if config["split"] else None
        )
        self.given = [
            given.parse(run.files[name], name, self.style) for name in dict.fromkeys(config["prompts"])
        ]
        self.adaptive = config["selection"] == "halving"
        if config["baseline"] not in (None, *config["prompts"]):
            raise SelfshotError(
                f"`baseline` is {config['baseline']}: name one of `prompts`, or leave it out."
            )
        for one in self.given:
            if (own := "completion" if isinstance(one.template.context, str) else "chat") != style.format:
                raise SelfshotError(
                    f"{one.name} is in {own} format, so its baseline must be too: set `format={own}`."
                )
        if self.adaptive and how.test.method == "greedy":
            raise SelfshotError("Greedy decoding has no budget to halve: set `selection=exhaustive`.")
        if config["base_url"] and config["candidate_rule"] == "logprob":
            raise SelfshotError("A server gives no log-probabilities: set `candidate_rule=first`.")

        folder = run.folder
        self.fit = folder("fit", run.model_key, run.problems_key, self.style)
        trials = folder("trials", run.trial_key, run.preflight, self.fit)
        common = folder("common", trials, self.limit)
        self.abridge = folder("abridge", common, how.strategies)
        self.split = folder(
            "split", self.abridge, self.given_split or config.pick("input_size", "split_seed")
        )
        self.generate = folder("generate", self.split, how.generate)
        self.select = folder("select", self.generate, config.pick("candidates", "candidate_rule", "seed"))
        self.evaluate = folder("evaluate", self.select, how.test, self.adaptive)
        self.rank = folder("rank", self.evaluate)
        self.ablation = folder("ablation", self.rank)
        self.tree = folder("tree", self.rank)
        self.held_out = folder("held_out", self.rank)
        self.extras = folder("extras", self.held_out, how.bare_strategies, how.transfer)
        self.sweep = folder("sweep", common, how.sweep, self.given)
        self.prompts = folder("prompts", common, how.test, self.given)
        self.greedy = folder("greedy", trials, how.greedy)

    @cached_property
    def reports(self) -> dict[Target, Folder]:
        """A report also shows the settings, so any that is not operational makes it again."""
        sources: dict[Target, tuple[Folder, ...]] = {
            "default": (self.held_out, self.ablation, self.tree),
            "extended": (self.extras, self.ablation, self.tree),
            "sweep": (self.sweep,),
            "prompts": (self.prompts,),
            "greedy": (self.greedy,),
        }
        return {
            target: self.run.folder(f"report_{target}", *folders, self.settings(target))
            for target, folders in sources.items()
        }

    def publication(self, target: Target) -> Publication:
        own = ["prompt.txt", "prompt.json", "split.json"] if target == "default" else []
        destination = Path(self.run.config["results"], "" if target == "default" else target)
        return Publication(self.reports[target], destination, [*own, *published(target)])

    def generated(self) -> list[str]:
        """The verdicts of the generating jobs, one for each input problem. The split must have been made."""
        return self.run.verdicts(self.generate, len(self.read_split().input))

    def read_split(self) -> split.Split:
        path = Path(self.split / "split.json")
        try:
            return split.parse(read_text(path), str(path))
        except SelfshotError as error:
            raise damaged(path) from error

    def settings(self, target: Target) -> dict[str, object]:
        """Those that bear on a target's results."""
        own = {"default": ["experiment"], "extended": ["experiment", "extended"], "greedy": []}
        return self.run.config.of_areas("problems", "model", "decoding", "judge", *own.get(target, [target]))

    def require_servable(self, target: Target) -> None:
        """Not at parse time: `decoding` may well stay at HPB in a run of another target."""
        how = self.decodings
        if not how.base_url or target == "greedy":
            return
        if target == "sweep":
            raise SelfshotError("A server has no quota to sweep: remove `base_url` to run the model locally.")
        for decoding in [how.test] if target == "prompts" else [how.generate, how.test]:
            sample_count(decoding)

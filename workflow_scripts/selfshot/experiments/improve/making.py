"""Make prompts for the race: first the instruction, then demonstrations to go after it."""

import logging
from dataclasses import dataclass, replace
from importlib import metadata

from selfshot.errors import SelfshotError
from selfshot.evaluation.trials import Cost
from selfshot.experiments.improve import shots
from selfshot.experiments.improve.bench import Bench
from selfshot.experiments.improve.made import Made, Prompt
from selfshot.experiments.improve.settings import Improving
from selfshot.models.backend import Backend
from selfshot.models.requests import Decoding
from selfshot.models.settings import ModelSettings
from selfshot.search.backends import open_generator
from selfshot.solvers.prompts import Template
from selfshot.workflow.run import Run

log = logging.getLogger(__name__)

GATHERING_SHARE = 1 / 3  # of what demonstrations may spend
KEY_VARIABLE = "REWRITE_API_KEY"


@dataclass(frozen=True)
class Rewriter:
    backend: Backend
    decoding: Decoding
    version: str  # gepa's
    other: str | None  # its name, unless it is the model that is being improved

    def unpriced(self, own: ModelSettings) -> str | None:
        if not (own.cost_budget and self.other and self.backend.capabilities.remote):
            return None
        return (
            f"`cost_budget` does not count the calls to {self.other}, whose prices are not known: "
            "`making_tokens` limits those."
        )


@dataclass(frozen=True)
class Making:
    budget: int
    shots: int
    rewriter: Rewriter | None
    seed: int

    @staticmethod
    def of(run: Run) -> "Making | None":
        settings, seed = run.settings(Improving), run.settings(Decoding).seed
        count = 0 if settings.race == "instruction" else settings.shots
        rewrites = settings.rewrite or settings.race == "instruction"
        if settings.recipe or (settings.race == "all" and not (count or rewrites)):
            return None
        if not (count or rewrites):
            raise SelfshotError("`race=prompts` has no prompt to race: set `shots`, or `rewrite=true`.")
        return Making(
            settings.making_tokens, count, _rewriter(run, settings, seed) if rewrites else None, seed
        )

    def make(self, bench: Bench, baseline: Template) -> Made:
        """Where both are made, the instruction may spend half, and the demonstrations the rest."""
        prompts, template, rewrites, verified = [], baseline, None, None
        if self.rewriter:
            from selfshot.experiments.improve.rewriting import rewrite  # gepa is an extra

            bench.limit = self.budget // 2 if self.shots else self.budget
            if warning := self.rewriter.unpriced(bench.backend.settings):
                log.warning("%s", warning)
            self.rewriter.backend.fetch()
            template, rewrites = rewrite(bench, baseline, self.rewriter.backend, self.rewriter.decoding)
            prompts += [Prompt("instruction", template)] if template != baseline else []
        if self.shots:
            lead, bench.limit = "instruction + " if prompts else "", self.budget
            bench.limit -= int(bench.left * (1 - GATHERING_SHARE))
            solved = shots.gather(bench, template, self.seed)
            bench.limit, verified = self.budget, len(solved)
            if chosen := shots.choose(bench, template, solved, self.shots):
                prompts.append(Prompt(f"{lead}shots", template.showing(chosen)))
            if pool := shots.pool(bench, template, solved, self.shots):
                prompts.append(Prompt(f"{lead}nearest", template, pool))
        if not bench.trials:
            raise SelfshotError(f"`making_tokens` is {self.budget:,}, which pays for no trial: raise it.")
        other = self.rewriter.other if self.rewriter else None
        used = tuple(sorted({name for _, name in bench.trials}))
        return Made(
            tuple(prompts), used, self.budget, bench.cost, Cost.total(bench.asked), rewrites, verified, other
        )


def _rewriter(run: Run, settings: Improving, seed: int) -> Rewriter:
    try:
        version = metadata.version("gepa")
    except metadata.PackageNotFoundError as error:
        raise SelfshotError(
            "Rewriting the instruction needs the gepa package: run `pip install 'selfshot[gepa]'`."
        ) from error
    length = settings.rewrite_max_tokens
    decoding = Decoding("sampling", samples=1, distance=length, max_tokens=length, seed=seed)
    own = run.backend.settings
    model = _other_model(own, settings)
    try:
        backend = run.backend if model == own else open_generator(model)
    except SelfshotError as error:
        raise SelfshotError(
            f"For the model that rewrites, whose keys begin with `rewrite_`: {error}"
        ) from error
    is_own = (model.model, model.base_url) == (own.model, own.base_url)
    return Rewriter(backend, decoding, version, None if is_own else model.model)


def _other_model(own: ModelSettings, settings: Improving) -> ModelSettings:
    """Another server gets neither this one's key nor its headers, and another model not its options."""
    if settings.rewrite_base_url not in (None, "", own.base_url):
        model = ModelSettings(
            own.model, store=own.store, base_url=settings.rewrite_base_url, api_key_env=KEY_VARIABLE
        )
        model = replace(model, token_budget=own.token_budget, request_timeout=own.request_timeout)
    elif settings.rewrite_model not in (None, own.model):
        model = replace(own, revision=None, request_options=None, chat_template_kwargs=None)
        model = replace(model, server=None, tokenizer=None)  # token ids would be in another's vocabulary
        model = replace(model, price_input=None, price_output=None, cost_budget=None)
    else:
        model = own
    return replace(
        model,
        model=settings.rewrite_model or model.model,
        api_key_env=settings.rewrite_api_key_env or model.api_key_env,
        request_options=settings.rewrite_request_options or model.request_options,
    )

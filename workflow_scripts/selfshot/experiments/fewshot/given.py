"""Prompts that a user brings to be scored: another run's prompt.json, or text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from selfshot.errors import SelfshotError
from selfshot.experiments.fewshot.deployed import Deployed
from selfshot.experiments.fewshot.record import Role
from selfshot.files import digest
from selfshot.problems import Task
from selfshot.solvers.prompts import PLACEHOLDER, Style, Template


@dataclass(frozen=True)
class Given:
    name: str
    template: Template
    selected_on: tuple[str, ...] = ()  # hashes of statements
    functions: tuple[tuple[str, str], ...] = ()  # the same problems' ids and function names
    found_with: str | None = None  # the model
    role: Role = "given"


def parse(text: str, name: str, style: Style) -> Given:
    """Text stands in for the header or the system message; with a placeholder, for the whole question."""
    if name.lower().endswith(".json"):
        deployed = Deployed.parse(text, name)
        if (own := "completion" if isinstance(deployed.template.context, str) else "chat") != style.format:
            raise SelfshotError(
                f"{name} is in {own} format, so its baseline must be too: set `format={own}`."
            )
        hashes, functions = tuple(deployed.input_set.values()), tuple(deployed.functions.items())
        return Given(name, deployed.template, hashes, functions, deployed.model)
    trimmed = text.rstrip("\n")  # an editor may or may not have added a final newline
    if style.format == "chat":
        if PLACEHOLDER in text:
            return Given(name, replace(style, chat_instruction=trimmed).template())
        return Given(name, replace(style, system_message=trimmed).template())
    if PLACEHOLDER in text:
        return Given(name, Template(trimmed))
    header = text if text.endswith("\n\n") else trimmed and f"{trimmed}\n\n"
    return Given(name, replace(style, header=header).template())


def unseen(prompts: Sequence[Given], problems: Iterable[Task]) -> list[Task]:
    """Leave out the problems that any of the prompts shows, or was selected on."""
    selected_on = {key for prompt in prompts for key in prompt.selected_on}
    functions = {pair for prompt in prompts for pair in prompt.functions}
    shown = _squeezed("".join(prompt.template.text for prompt in prompts))
    left = [
        problem
        for problem in problems
        if digest(problem.statement) not in selected_on
        and (problem.task_id, problem.entry_point) not in functions
        and not any(_squeezed(text) in shown for text in (problem.prompt, problem.statement))
    ]
    if not left:
        raise SelfshotError(
            "Every problem is shown by one of `prompts` or selected it: score them on other problems."
        )
    return left


def _squeezed(text: str) -> str:
    """A problem copied by hand seldom keeps its spacing."""
    return "".join(text.split())

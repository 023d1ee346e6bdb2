"""Every prompt of BRAINSTORM's. The problem comes first, so that its requests share a prefix."""

from dataclasses import replace

from selfshot.experiments.brainstorm.settings import Prompting
from selfshot.files import digest
from selfshot.models.requests import Decoding, Message, Request
from selfshot.problems import Task
from selfshot.solvers.decode import Decode
from selfshot.solvers.prompts import Template, free_placeholder

_CODE = "the complete solution in Python, in one code block."


def posed(task: Task) -> Task:
    """The task with the statement that the model and the ranker read."""
    statement, stub = task.statement.strip(), task.stub.strip()
    if stub and statement.startswith(stub):
        statement = f"This Python function has no body yet:\n\n```python\n{statement}\n```"
    return replace(task, statement=statement)


def for_thoughts(settings: Prompting, task: Task) -> list[Request]:
    """One request for each instruction. Thought i comes from instruction i modulo their number."""
    turns = len(settings.instructions)
    return [
        # A small model slips into code whatever it is told; its thought ends there.
        replace(
            _ask(settings, f"thoughts {i + 1}", text, count, settings.thought_tokens).request(task),
            stop="fence",
        )
        for i, text in enumerate(settings.instructions)
        if (count := len(range(i, settings.thoughts, turns)))
    ]


def from_thought(settings: Prompting, purpose: str, thought: str, count: int) -> Decode:
    """Prompts that differ in `purpose` get independent samples."""
    text = f"A plan:\n{thought}\n\nFollow the plan and write {_CODE}"
    return _ask(settings, purpose, text, count, settings.program_tokens)


def direct(settings: Prompting, count: int) -> Decode:
    return _ask(settings, "direct", f"Write {_CODE}", count, settings.program_tokens)


def chain_of_thought(settings: Prompting, count: int) -> Decode:
    text = f"First think step by step, in plain words. Then write {_CODE}"
    return _ask(settings, "chain of thought", text, count, settings.thought_tokens + settings.program_tokens)


def _ask(settings: Prompting, purpose: str, text: str, count: int, max_tokens: int) -> Decode:
    system = [Message("system", settings.system_message)] if settings.system_message else []
    placeholder = free_placeholder([text, settings.system_message or ""])
    decoding = Decoding(
        "sampling",
        samples=count,
        temperature=settings.brainstorm_temperature,
        top_p=settings.brainstorm_top_p,
        max_tokens=max_tokens,
        seed=int(digest(settings.seed, purpose), 16) % 2**31,
    )
    return Decode(Template((*system, Message("user", f"{placeholder}\n\n{text}")), placeholder), decoding)

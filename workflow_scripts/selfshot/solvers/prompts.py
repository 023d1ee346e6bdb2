"""The text that reaches the model: demonstrations, and the template that puts a task after them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from selfshot.models.requests import DEFAULT_HEADER, Decoding, Message, Request
from selfshot.problems import Task
from selfshot.settings import Settings, setting

PLACEHOLDER = "{problem}"


def free_placeholder(texts: Sequence[str]) -> str:
    placeholder = PLACEHOLDER
    while any(placeholder in text for text in texts):
        placeholder = f"{{{placeholder}}}"  # code may hold f"{problem}"
    return placeholder


@dataclass(frozen=True)
class Demonstration:
    """A solved problem, to be shown before the next."""

    name: str  # "58-13" is the 13th sample of problem 58
    task_id: str
    statement: str  # for the user's turn of a chat
    text: str  # the assistant's turn, or in completion format the whole demonstration


@dataclass(frozen=True)
class Template:
    context: str | tuple[Message, ...]
    placeholder: str = PLACEHOLDER

    def request(self, task: Task, decoding: Decoding) -> Request:
        if isinstance(self.context, str):
            text = self.context.replace(self.placeholder, task.prompt)
            return Request(task.task_id, text, task.stop, decoding)
        chat = tuple(
            replace(message, content=message.content.replace(self.placeholder, task.statement))
            for message in self.context
        )
        return Request(task.task_id, chat, "reply", decoding, task)

    @property
    def text(self) -> str:
        """For people to read. In completion format, exactly what comes before a problem."""
        if isinstance(self.context, str):
            return self.context.removesuffix(self.placeholder)
        return "\n".join(f"[{message.role}]\n{message.content.rstrip()}\n" for message in self.context)


@dataclass(frozen=True)
class Style(Settings):
    """How a prompt is laid out."""

    format: Literal["completion", "chat"] = setting(
        "completion", "Whether the model continues text, or answers a chat with demonstrations as turns."
    )
    header: str | None = setting(DEFAULT_HEADER, "Text before everything else, in completion format.")
    system_message: str | None = setting(None, "The system message, in chat format.")
    chat_instruction: str = setting(
        "Solve this problem in Python. Reply with the whole program in one code block.\n\n{problem}",
        "Each user turn, in chat format.",
        pattern=r"\{problem\}",
        expected="text that holds {problem}",
    )

    @property
    def used(self) -> "Style":
        """Without what the format ignores, which should make nothing stale."""
        return replace(self, header=None) if self.format == "chat" else Style(header=self.header)

    @property
    def bare(self) -> "Style":
        return replace(self, header=None, system_message=None)

    def template(self, shown: Sequence[Demonstration] = ()) -> Template:
        lead = (self.system_message if self.format == "chat" else self.header) or ""
        placeholder = free_placeholder([lead, *(shot.statement + shot.text for shot in shown)])
        if self.format == "completion":
            return Template(lead + "".join(shot.text for shot in shown) + placeholder, placeholder)
        chat = [Message("system", lead)] if lead else []
        for shot in shown:
            chat += [self._question(shot.statement), Message("assistant", shot.text)]
        return Template((*chat, self._question(placeholder)), placeholder)

    def demonstration(self, name: str, task: Task, completion: str, program: str) -> Demonstration:
        """A chat shows the program as it was judged, not the prose that came with it."""
        if self.format == "chat":
            return Demonstration(name, task.task_id, task.statement, f"```python\n{program.strip()}\n```")
        return Demonstration(name, task.task_id, "", task.demonstration(completion))

    def _question(self, statement: str) -> Message:
        return Message("user", self.chat_instruction.replace(PLACEHOLDER, statement))

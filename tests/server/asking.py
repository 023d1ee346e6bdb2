"""Requests for a served model, in few words."""

from selfshot.models.requests import Decoding, Message, Request

KEY = "sk-made-up-for-this-test"


def chat(text="hello", samples=1, **decoding):
    return Request(text, (Message("user", text),), "reply", Decoding("sampling", samples=samples, **decoding))


def texts(outcome):
    return [sample.completion for sample in outcome.samples]

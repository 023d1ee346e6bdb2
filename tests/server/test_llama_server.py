from dataclasses import replace

import pytest

from selfshot.models.requests import Decoding, Message, Request
from selfshot.models.served.model import ServedModel
from selfshot.models.settings import ModelSettings

pytestmark = pytest.mark.real_model

STORY = (Message("user", "Tell a long story."),)


@pytest.fixture
def model(llama_server, tmp_path):
    return ServedModel(ModelSettings(base_url=llama_server, store=str(tmp_path)))


def test_greedy_completion_writes_a_body_and_stops_at_its_end(model):
    prompt = 'def add(a, b):\n    """Return a + b."""\n'
    (outcome,) = model.generate([Request("add", prompt, "dedent", Decoding("greedy", max_tokens=16))])
    assert outcome.samples[0].completion.rstrip() == "    return a + b"


def test_chat_samples_differ_and_every_one_is_counted(model):
    request = Request("story", STORY, "reply", Decoding("sampling", samples=3, max_tokens=4))
    (outcome,) = model.generate([request])
    assert len({sample.completion for sample in outcome.samples}) > 1
    assert [(sample.tokens, sample.truncated) for sample in outcome.samples] == [(4, True)] * 3
    assert outcome.prompt_tokens > 0


def test_more_samples_than_the_server_has_slots(model):
    decoding = Decoding("sampling", samples=9, max_tokens=1)
    (outcome,) = model.generate([Request("count", "One, two,", "none", decoding)])
    assert len(outcome.samples) == outcome.forward_passes == 9


def test_the_server_is_known_and_its_own_top_k_does_not_apply(model):
    request = Request("any", "The", "none", Decoding("sampling", samples=64, max_tokens=1, temperature=100))
    (outcome,) = ServedModel(replace(model.settings, request_options={"n": 8})).generate([request])
    assert len({sample.completion for sample in outcome.samples}) > 40


def test_a_prompt_that_fits_gives_no_warning(model):
    demonstration = (Message("user", "Add 1 and 2."), Message("assistant", "3"))
    assert model.warnings(Request("story", demonstration + STORY, "reply", Decoding("greedy"))) == []

import json
from dataclasses import replace
from pathlib import Path

import pytest

from selfshot.models.requests import DEFAULT_HEADER, Decoding, Message, Request
from selfshot.models.served.model import ServedModel
from selfshot.models.settings import ModelSettings
from selfshot.problems import ProblemSettings, load_problems
from selfshot.search.backends import open_generator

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


def test_the_temperature_comes_before_top_p(model):
    """At a temperature near 0 the nucleus is one token, however many it is at 1."""
    request = Request(
        "any", "The", "none", Decoding("sampling", samples=8, max_tokens=1, temperature=0.3, top_p=0.3)
    )
    assert len({sample.completion for sample in model.generate([request])[0].samples}) == 1


def test_the_server_gives_an_account_that_lasts(model, tmp_path):
    model.generate([Request("any", "The", "none", Decoding("greedy", max_tokens=1))])
    assert ServedModel(replace(model.settings, account=None)).key == model.key
    (note,) = tmp_path.glob("replies/*/models/*.json")
    assert {"model_path", "n_params", "size", "chat_template"} <= json.loads(note.read_text())["said"][
        1
    ].keys()


def test_a_prompt_that_fits_gives_no_warning(model):
    demonstration = (Message("user", "Add 1 and 2."), Message("assistant", "3"))
    assert model.warnings(Request("story", demonstration + STORY, "reply", Decoding("greedy"))) == []


def test_hpb_begins_as_the_reference_does(model):
    """A search at a smaller quota is a prefix of one at a larger."""
    searches = map(json.loads, (Path(__file__).parents[1] / "engine/hpb.jsonl").read_text().splitlines())
    reference = next(search for search in searches if search["task_id"] == "HumanEval/23")
    problem = next(p for p in load_problems(ProblemSettings()) if p.task_id == "HumanEval/23")
    decoding = Decoding(quota=30, distance=reference["distance"])
    searcher = open_generator(replace(model.settings, server="auto", concurrency=2))
    (outcome,) = searcher.generate([Request("23", DEFAULT_HEADER + problem.prompt, "dedent", decoding)])
    expected = [s for s in reference["samples"] if s["forward_passes"] <= outcome.forward_passes]
    assert outcome.exact
    assert len(outcome.samples) > 1
    assert [s.completion for s in outcome.samples] == [s["completion"] for s in expected]
    assert [s.logprob for s in outcome.samples] == pytest.approx([s["logprob"] for s in expected], abs=0.01)


@pytest.mark.parametrize("method", ["hpb", "sampling"])
def test_a_search_goes_through_characters_of_several_tokens(model, method):
    decoding = Decoding(method, quota=1, samples=1, temperature=0.1, max_tokens=7)
    searcher = open_generator(replace(model.settings, server="llamacpp"))
    (outcome,) = searcher.generate([replace(Request("faces", "😀" * 6, "none", decoding), pruning="later")])
    assert outcome.samples[0].completion == "😀😀"


@pytest.mark.parametrize("server", [None, "auto"])
def test_samples_go_on_from_an_opening_and_share_its_prompt(model, server):
    question, opening = (Message("user", "Add two numbers in Python."),), "```python\ndef add(a, b):\n"
    decoding = Decoding("sampling", samples=3, temperature=0.1, max_tokens=24)
    request = Request("add", question, "dedent", decoding, opening=opening, together=True)
    served = open_generator(replace(model.settings, server=server))
    (outcome,) = served.generate([request])
    assert {(s.completion.rstrip(), s.whole) for s in outcome.samples} == {("    return a + b", False)}
    assert served.calls == 1


def test_a_searchs_bill_has_the_cached_tokens(model):
    searcher = open_generator(replace(model.settings, server="auto", concurrency=1))
    request = Request("count", "one, two, three, four, five, six", "none", Decoding(quota=4, distance=2))
    (outcome,) = searcher.generate([request])
    assert outcome.prompt_tokens / 2 < outcome.bill.cache_read < outcome.bill.prompt

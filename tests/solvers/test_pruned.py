import codeop
import heapq
import itertools
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.oracle import Oracle, assert_same, found, request, save_model
from selfshot.models.requests import Decoding, Message, Request
from selfshot.models.settings import ModelSettings
from selfshot.search.local_model import LocalModel
from selfshot.search.pruning import Pruner


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("toy"), "llama")


def local(toy, **settings):
    return LocalModel(ModelSettings(model=toy, device="cpu", dtype="float32", **settings))


def fates(*codes, context="def f(n, m):\n", stop="dedent"):
    pruner = Pruner(Request("f", context, stop, Decoding()), context)
    return [pruner.fate(code, ended=False) for code in codes]


@pytest.mark.parametrize(
    ("code", "fate"),
    [
        ("    return n", "grow"),
        ("    return n\n", "emit"),
        ("    if n:\n        return n\n   ", "grow"),
        ("    return (n +\n", "grow"),
        ("    return n +\n", "leave"),
        ('    """', "leave"),
        ("    x = 1  #", "leave"),
        ("    x = '#", "grow"),
        ("    x = {\n        'a", "grow"),
        ("    pass\n", "leave"),
        ("    if n:\n        raise V", "leave"),
        ("    print(", "leave"),
    ],
)
def test_a_partial_function_has_a_fate(code, fate):
    assert fates(code) == [fate]


def test_a_task_may_ask_for_errors_or_printing():
    assert fates("    raise V", context='def f(n):\n    """Raises if n < 0."""\n') == ["grow"]
    assert fates("print(", "x = 1\n", stop="fence") == ["grow", "grow"]


def test_lines_that_differ_only_in_names_quotes_or_spacing_are_left():
    first = "    total = n + 'a'\n   "
    assert fates(first, '  count=n+"a"\n ', "    total = m + 'a'\n   ") == ["grow", "leave", "grow"]
    assert fates("    n = 1\n", "    m = 1\n") == ["grow", "grow"]


def test_the_same_lines_may_go_on_at_another_depth_or_after_a_blank_line():
    loop = "    for i in n:\n        m += i\n"
    assert fates(f"{loop}   ", f"{loop}       ") == ["grow", "grow"]
    assert fates(loop, f"{loop}\n") == ["grow", "grow"]


def one_at_a_time(oracle, asked):
    """The pruned search on stock transformers, with a full frontier."""
    decoding, pruner, order = asked.decoding, Pruner(asked, asked.context), itertools.count()
    *context, healed = oracle.tokenizer.encode(asked.context)
    frontier, samples, passes = [(0.0, next(order), ())], [], 0
    while frontier and passes < decoding.quota:
        cost, _, path = heapq.heappop(frontier)
        for _ in range(decoding.distance):
            text = "".join(oracle.texts[token] for token in path if token)[len(oracle.texts[healed]) :]
            dedent = re.search(r"^\S", text, re.M)
            code = text[: dedent.start()] if dedent else text
            fate = pruner.fate(code, ended=bool(dedent) or 0 in path)
            if fate == "emit":
                samples.append((code.rstrip() + "\n", -cost, passes))
            if fate != "grow" or passes == decoding.quota or len(path) == decoding.max_tokens:
                break
            passes += 1
            allowed = [
                t for t, piece in enumerate(oracle.texts) if path or piece.startswith(oracle.texts[healed])
            ]
            tempered = (oracle.logprobs((*context, *path))[allowed] / decoding.temperature).log_softmax(-1)
            nodes = sorted(
                (cost - v, next(order), (*path, t)) for t, v in zip(allowed, tempered.tolist(), strict=True)
            )
            for node in nodes[1:]:
                heapq.heappush(frontier, node)
            cost, _, path = nodes[0]
        else:
            heapq.heappush(frontier, (cost, next(order), path))
    return samples, passes


@pytest.mark.parametrize(("temperature", "distance"), [(0.5, 100), (1.0, 2)])
def test_batched_and_resumed_searches_match_the_definition(toy, tmp_path, temperature, distance):
    model, oracle = local(toy, store=str(tmp_path)), Oracle(toy)
    for quota in 25, 150:
        settings = {"quota": quota, "temperature": temperature, "distance": distance}
        asked = [replace(request(context, **settings), pruning="all") for context in ("f:\n", "f:\n a\n")]
        outcomes = model.generate(asked)
        for each, outcome in zip(asked, outcomes, strict=True):
            assert_same(outcome, one_at_a_time(oracle, each))
    assert any(outcome.samples for outcome in outcomes)
    assert model.stats.computed == 2 * 150


def test_a_spared_first_branch_is_the_greedy_sample(toy):
    spared = replace(request(quota=1, distance=1, temperature=0.5), pruning="later")
    first, greedy = (each.samples for each in local(toy).generate([spared, request(method="greedy")]))
    assert [(s.completion, s.tokens) for s in first] == [(s.completion, s.tokens) for s in greedy]


def test_an_opened_chat_is_plain_text_to_a_model_without_a_template(toy):
    chat = replace(request((Message("user", "a b"),), quota=30), opening="f:\n")
    opened, plain = (local(toy).generate([each])[0] for each in (chat, request("a b\n\nf:\n", quota=30)))
    assert found(opened) == found(plain)


LINES = [
    "x = 1",
    "if x:",
    "  y = (1,",
    "  2)",
    "else:",
    "x = \\",
    "z = '",
    '"""',
    "@f",
    "try:",
    "return",
    "x =",
]


@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=4))
def test_code_is_whole_unfinished_or_broken_as_pythons_console_takes_it(lines):
    def verdict(judge):
        try:
            return bool(judge())
        except SyntaxError:
            return None

    pruner, code = Pruner(request(stop="fence"), ""), "\n".join(lines) + "\n"
    assert verdict(lambda: pruner._is_whole(lines)) == verdict(
        lambda: codeop.compile_command(code, symbol="exec")
    )

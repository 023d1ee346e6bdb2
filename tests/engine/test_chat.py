"""Chat templates, thinking models, and where a local model's reply ends."""

import functools
from dataclasses import replace

import pytest
import transformers
from tokenizers import Tokenizer

from selfshot.errors import SelfshotError
from selfshot.models.local.card import describe
from selfshot.models.local.queries import pack
from selfshot.models.local.vocabulary import Vocabulary
from selfshot.models.requests import Decoding, Message, Request
from selfshot.models.settings import ModelSettings
from selfshot.problems import Task
from selfshot.problems.extraction import extract_program
from selfshot.problems.replies.reasoning import plan_in
from selfshot.search import tree_model
from selfshot.search.local_model import LocalModel
from selfshot.search.sampling import SamplingSearch
from selfshot.search.tree import Tree
from selfshot.solvers.prompts import Style

STUB = "def double(x):\n"
TASK = Task("t", "function", STUB, "dedent", STUB, stub=STUB, entry_point="double")
CHAT = (Message("user", "Double."),)
ASKED = Style("chat").template().request(TASK, Decoding("greedy"))
DRAFT, PROGRAM = (f"```python\n{STUB}    return {value}\n```" for value in ("x", "2 * x"))
HARMONY = ("<|channel|>", "<|message|>", "<|start|>", "<|end|>")
TEMPLATE = (
    "{{ bos_token }}{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}<think>\n"
    "{% if enable_thinking is false %}</think>\n{% endif %}"
)


@pytest.fixture(scope="module")
def thinker(tiny_model, tmp_path_factory):
    """A folder whose template opens the reasoning, and whose tags are special tokens."""
    folder = tmp_path_factory.mktemp("thinker")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    transformers.LlamaConfig(vocab_size=len(tokenizer)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def vocabulary(thinker):
    return Vocabulary(describe(ModelSettings(thinker)))


def write(vocabulary, asked, reply, prompt="Double.\n", stored=()):
    """Sample from a model that writes `reply`. Return the sample, what is to be stored, and the passes."""
    tokens = [*vocabulary.encode(reply, add_beginning=False), vocabulary.card.end_tokens[0]]
    tree = Tree(asked, prompt, vocabulary, fill=False)
    search = SamplingSearch(tree, stored)
    while queries := search.wanted(1, bold=True):
        search.record(queries[0], pack([(tokens[queries[0].prefix.length - len(tree.tokens)], 0.0)]))
    return search.outcome().samples[0].completion, search.take_unsaved(), search.computed


@pytest.mark.parametrize(
    "before",
    [
        "Voilà: \n",
        "```bash\npip install x\n```\n",
        f"```python\n{STUB}    ...\n```\nSo:\n",
        "```python\nprint(double(1))\n```\n",
        f"<think>\n{DRAFT}\nThat's wrong.</think>\n",
    ],
)
def test_a_reply_ends_with_the_block_that_has_the_program(vocabulary, before):
    assert write(vocabulary, ASKED, f"{before}{PROGRAM}\nIt doubles.")[0] == before + PROGRAM


def test_a_sample_that_was_stored_up_to_its_first_block_is_extended(vocabulary):
    reply = f"```bash\npip install x\n```\n{PROGRAM}"
    short, stored, first = write(vocabulary, replace(ASKED, task=None), reply)
    assert short == "```bash\npip install x\n```"
    whole, _, rest = write(vocabulary, ASKED, reply, stored=stored)
    assert (whole, first + rest) == (reply, write(vocabulary, ASKED, reply)[2])


def test_a_draft_in_reasoning_that_the_template_opened_is_not_the_answer(vocabulary):
    prompt = "Double.<think>\n"
    whole = write(vocabulary, ASKED, f"{DRAFT}\nNo.</think>{PROGRAM}\nDone.", prompt)[0]
    assert whole == f"<think>\n{DRAFT}\nNo.</think>{PROGRAM}"
    assert "return" not in extract_program(write(vocabulary, ASKED, f"{DRAFT}\nNo, bec", prompt)[0], TASK)
    assert write(vocabulary, ASKED, f"{PROGRAM}\nDone.", f"{prompt}</think>\n")[0] == PROGRAM


@pytest.mark.parametrize(("prompt", "opening"), [("Plan.\n", "<think>\n"), ("Plan.<think>\n", "")])
def test_a_thought_ends_at_the_first_fence_after_the_reasoning(vocabulary, prompt, opening):
    asked = Request("t", CHAT, "fence", Decoding("greedy"))
    thought = write(vocabulary, asked, f"{opening}{DRAFT}\n</think>\nAdd x to x.\n{PROGRAM}", prompt)[0]
    assert thought.endswith("</think>\nAdd x to x.\n")
    assert plan_in(thought) == "Add x to x."


@pytest.mark.parametrize(
    ("tokens", "reply", "kept"),
    [
        (HARMONY, f"<|channel|>final<|message|>{PROGRAM}\nIt doubles.", PROGRAM),
        (HARMONY, "<|channel|>final<|message|>No.<|end|><|start|>user", "No."),
        (
            HARMONY,
            f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>commentary<|message|>"
            f"No.<|end|><|start|>assistant<|channel|>final<|message|>{PROGRAM}\nDone.",
            f"<think>\n{DRAFT}\nNo.\n</think>\n{PROGRAM}",
        ),
        (
            ("<|channel>", "<channel|>"),
            f"<|channel>thought\n{DRAFT}\n<channel|>{PROGRAM}\nDone.",
            f"<think>thought\n{DRAFT}\n</think>{PROGRAM}",
        ),
    ],
)
def test_channels_become_reasoning_and_an_answer(vocabulary, tokens, reply, kept):
    assert write(with_special(vocabulary, tokens), ASKED, reply)[0] == kept


@functools.cache
def with_special(vocabulary, tokens):
    tokenizer = Tokenizer.from_str(vocabulary.card.tokenizer)
    tokenizer.add_special_tokens(list(tokens))
    return Vocabulary(replace(vocabulary.card, tokenizer=tokenizer.to_str(), size=tokenizer.get_vocab_size()))


def test_a_prompt_is_the_same_on_every_day(vocabulary):
    assert vocabulary.render(CHAT, {}) == "<|im_start|>01 Jan 2025 Double.<think>\n"


def test_template_options_reach_the_prompt_and_the_key(thinker, monkeypatch):
    prompts = []
    monkeypatch.setattr(tree_model, "Tree", lambda _, text, *__, **___: prompts.append(text))
    models = [
        LocalModel(ModelSettings(thinker, device="cpu", dtype="float32", chat_template_kwargs=options))
        for options in (None, {}, {"enable_thinking": False})
    ]
    for model in models:
        model.check([ASKED])
    assert [prompt.endswith("</think>\n") for prompt in prompts] == [False, False, True]
    assert models[0].key == models[1].key != models[2].key


@pytest.mark.parametrize("option", ["enable_thinkng", "tokenize", "messages"])
def test_an_option_that_the_template_lacks_is_refused(vocabulary, option):
    with pytest.raises(SelfshotError, match=f"has no option `{option}`"):
        vocabulary.render(CHAT, {option: False})

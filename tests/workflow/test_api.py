import re

import pytest

from selfshot import api
from workflow.running import ROOT, listing


@pytest.mark.real_model
def test_the_documented_example_finds_a_correct_sample(capsys):
    exec(listing("api.md", "python"), {})
    assert 0 < float(capsys.readouterr().out.removeprefix("pass@1 = ")) <= 1


def test_the_public_names_are_those_of_the_manuals_table():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/api.md").read_text(), re.M)
    assert {name for row in rows for name in re.findall(r"`(\w+)[`(]", row)} == set(api.__all__)


def test_the_released_names_remain():
    released = (
        "Decoding Judge JudgeSettings Message ModelSettings Outcome Problem ProblemSettings Request Sample"
    )
    assert {
        *released.split(),
        "SelfshotError",
        "Verdict",
        "load_problems",
        "open_generator",
        "pass_at_k",
    } <= set(api.__all__)


def test_a_method_in_capitals_means_the_same():
    assert api.Decoding("HPB") == api.Decoding("hpb")


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (lambda: api.Decoding("beam"), "decoding"),
        (lambda: api.Decoding(distance=0), "distance"),
        (lambda: api.Decoding(quota=-1), "quota"),
        (lambda: api.Decoding("sampling", samples=0), "samples"),
        (lambda: api.Decoding(top_p=1.5), "top_p"),
        (lambda: api.Decoding(temperature=float("nan")), "temperature"),
        (lambda: api.ModelSettings(dtype="int3"), "dtype"),
        (lambda: api.ModelSettings(batch_size=0), "batch_size"),
        (lambda: api.ProblemSettings(limit=0), "limit"),
        (lambda: api.JudgeSettings(time_limit=0), "time_limit"),
        (lambda: api.Request("a", "b", "never", api.Decoding()), "stop"),
    ],
)
def test_the_api_refuses_what_the_configuration_does(make, key):
    with pytest.raises(api.SelfshotError, match=f"`{key}` cannot be"):
        make()

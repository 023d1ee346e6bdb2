import csv
import io
import re

import numpy as np
import pytest
from scipy.stats import binomtest

from selfshot.analysis.figures import distinct_labels
from selfshot.analysis.statistics import mean_interval
from selfshot.analysis.tables import Interval, Mean, Table
from selfshot.experiments.fewshot.candidates import short_names

TABLE = Table(
    "t",
    "Caption.",
    ("name", "pass@10", "interval"),
    [["=1+1", Mean(0.5, 3), Interval(-0.25, 1e-5)], ["a|b\n<i>_x_", Mean(1 / 3), None]],
)


def test_csv_holds_plain_numbers_and_no_formula():
    assert list(csv.reader(io.StringIO(TABLE.csv()))) == [
        ["name", "pass@10", "pass@10 n<k", "interval low", "interval high"],
        ["'=1+1", "0.5", "3", "-0.25", "1e-05"],
        ["a|b\n<i>_x_", "0.333333", "0", "", ""],
    ]


def test_markdown_keeps_text_as_text_and_explains_its_marks():
    lines = TABLE.markdown().splitlines()
    assert lines[2:6] == [
        r"| name           |    pass@10 |         interval |",
        r"| -------------- | ---------: | ---------------: |",
        r"| =1+1           | 0.5000 (3) | [-0.2500, 1e-05] |",
        r"| a\|b \<i>\_x\_ |     0.3333 |                  |",
    ]
    assert "fewer than k samples" in lines[-1]


def test_people_see_no_column_that_repeats_pass_1_and_a_servers_tokens_by_their_name():
    columns = ("prompt", "pass@any", "pass@1", "pass@10", "pass@100t", "forward passes")
    table = Table("t", "", columns, [["a", Mean(0.5), Mean(0.5), Mean(0.5, 4), Mean(0.25), 120]], served=True)
    assert table.readable.columns == ["prompt", "pass@1", "pass@100t", "completion tokens"]
    assert "| pass@10 " not in table.markdown() and "& pass@10 " not in table.latex()
    assert table.csv().startswith("prompt,pass@any,pass@1,pass@10,pass@10 n<k,pass@100t,forward passes\n")


def test_latex_sets_the_best_rival_in_bold_with_its_interval():
    scores = [
        ("test", "a", 0.2),
        ("test", "b", 0.4),
        ("test", "oracle", 0.9),
        ("train", "a", 0.7),
        ("train", "b", 0.7),
    ]
    rows = [[split, name, Mean(x, 0, Interval(x - 0.1, x + 0.1)), 123.456] for split, name, x in scores]
    text = Table(
        "t", "", ("split", "method", "pass@1", "tokens"), rows, within=["split"], apart=["oracle"]
    ).latex()
    assert re.findall(r"textbf.*", text) == [r"textbf{0.400} {\scriptsize[0.300, 0.500]} & 123 \\"]


def test_a_long_latex_table_goes_on_under_its_headings():
    text = Table("t", "", ("name",), [[f"row{i}"] for i in range(100)]).latex()
    assert text.count("{}Name") == text.count(r"\begin{table*}") == 3
    assert re.findall(r"row(\d+)", text) == list(map(str, range(100)))


def test_a_means_interval_is_wilsons_for_coin_flips_and_covers_a_skewed_mean():
    assert mean_interval([1] * 3 + [0] * 17) == pytest.approx(binomtest(3, 20).proportion_ci(method="wilson"))
    rng = np.random.default_rng(0)
    draws = (mean_interval((rng.random(30) < 0.35) * rng.beta(0.5, 2, 30)) for _ in range(1000))
    assert sum(low <= 0.35 * 0.2 <= high for low, high in draws) >= 930


@pytest.mark.parametrize(
    "names",
    [["a/1", "b/1"], [f"{n}/a_very_long_name" for n in "ab"], [f"{'x' * 20}{n}{'x' * 20}" for n in "ab"]],
)
def test_shortened_labels_stay_distinct(names):
    assert len(set(distinct_labels(list(short_names(names).values()), 12))) == 2

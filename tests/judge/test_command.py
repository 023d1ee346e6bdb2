import json
import os
import subprocess
import sys
import time

import pytest

from selfshot.cli.main import main
from selfshot.problems import ProblemSettings, load_problems

PROBLEMS = [
    {
        "task_id": 1,
        "prompt": 'def f(x):\n    """Sign."""\n',
        "entry_point": "f",
        "test": "assert f(-3) == -1",
    },
    {"task_id": "a b/題", "prompt": "def g():\n", "entry_point": "g", "test": "assert g() == 1"},
]
SAMPLES = [
    {"task_id": "1", "completion": "    if x < 0:\n        return -1\n", "model": "m"},
    {"task_id": 1, "completion": "    return 1"},
    {"task_id": "a b/題", "solution": "def g(): return 1"},
    {"task_id": "a b/題", "completion": "    return 1"},
]


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def judge(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(samples, problems=PROBLEMS, *options):
        (tmp_path / "p.jsonl").write_text(lines(problems))
        (tmp_path / "s.jsonl").write_bytes(samples.encode())
        main(["judge", "s.jsonl", "--problems", "p.jsonl", "--workers", "1", *options])
        return capsys.readouterr().out, read(tmp_path / "s.jsonl_results.jsonl")

    return run


def test_each_line_comes_back_with_its_verdict_and_pass_at_k_is_printed(judge):
    printed, rows = judge(lines(SAMPLES), PROBLEMS, "--k", "1,2,3")
    assert printed == "3 of 4 passed, 1 wrong answer\npass@1: 0.7500\npass@2: 1.0000\n"
    assert rows[0] == SAMPLES[0] | {"passed": True, "result": "passed", "verdict": {}}
    assert rows[1]["verdict"] == {"test": "assert f(-3) == -1", "expected": "-1", "actual": "1"}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n").rstrip(),
        lambda text: text.replace("\\n", "\\r\\n"),
        lambda text: text.replace("    ", "\\t"),
        lambda text: text.replace("    ", "  "),
    ],
)
def test_samples_as_users_save_them_get_the_same_verdicts(judge, saved):
    assert [row["passed"] for row in judge(saved(lines(SAMPLES)))[1]] == [True, False, True, True]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"task_id": 9, "completion": ""}', 's.jsonl, line 3: there is no problem "9"'),
        ('{"task_id": 1}', 's.jsonl, line 3: the field "completion" is missing'),
        ('{"task_id": 1, "completion": [""]}', 's.jsonl, line 3: the field "completion" has the wrong type'),
        ('{"task_id": 1, "compl', "s.jsonl, line 3: this is not JSON"),
        ("7", "s.jsonl, line 3: expected a JSON object"),
    ],
)
def test_a_bad_line_is_named_and_earlier_results_stay(judge, tmp_path, line, message):
    (earlier := tmp_path / "s.jsonl_results.jsonl").write_text("earlier")
    with pytest.raises(SystemExit, match=message):
        judge(f"{lines(SAMPLES[:1])}\n{line}\n")
    assert earlier.read_text() == "earlier"


def test_problems_that_lack_a_package_are_all_named_and_the_others_are_scored(judge, tmp_path, capsys):
    needy = [
        PROBLEMS[1] | {"task_id": name, "test": f"import {package}\nassert g()"}
        for name, package in (("x", "absent_one"), ("y", "absent_one"), ("z", "absent_two"))
    ]
    samples = [{"task_id": row["task_id"], "completion": "    return 1"} for row in needy]
    with pytest.raises(SystemExit, match=r"3 problems cannot run .*x and 1 more.*absent_one.*z.*absent_two"):
        judge(lines(samples + SAMPLES), PROBLEMS + needy)
    assert capsys.readouterr().out.startswith("3 of 4 passed, 1 wrong answer\npass@k covers the 2 of 5")
    with pytest.raises(SystemExit, match="x cannot run"):
        judge(lines(samples[:1]), needy)
    assert len(read(tmp_path / "s.jsonl_results.jsonl")) == len(SAMPLES)


@pytest.mark.parametrize("out", ["s.jsonl", "./link.jsonl", "p.jsonl"])
def test_the_verdicts_do_not_replace_an_input(judge, tmp_path, out):
    (tmp_path / "link.jsonl").symlink_to("s.jsonl")
    with pytest.raises(SystemExit, match=r"would replace .* an input"):
        judge(lines(SAMPLES), PROBLEMS, "--out", out)
    assert (read(tmp_path / "s.jsonl"), read(tmp_path / "p.jsonl")) == (SAMPLES, PROBLEMS)


def test_a_killed_judge_leaves_no_file(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    sample = {"task_id": 1, "solution": "import time; open('started', 'w'); time.sleep(999)"}
    (tmp_path / "s.jsonl").write_text(lines([sample]))
    (tmp_path / "p.jsonl").write_text(lines(PROBLEMS))
    command = [sys.executable, "-m", "selfshot", "judge", "s.jsonl", "--problems", "p.jsonl"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(temporary)}) as process:
        while process.poll() is None and not list(temporary.glob("*/started")):
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -9
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.jsonl", "s.jsonl", "tmp"]


def test_a_window_of_dates_chooses_the_references(judge, tmp_path, capsys):
    rows = [
        PROBLEMS[1] | {"task_id": day, "canonical_solution": "    return 1", "date": f"2024-08-0{day}"}
        for day in (1, 2, 3, 4)
    ]
    (tmp_path / "p.jsonl").write_text(lines(rows))
    main(["judge", "--references", "--problems=p.jsonl", "--start-date=2024-08-02", "--end-date=2024-08-03"])
    assert capsys.readouterr().out.startswith("2 of 2 passed")


def test_an_oversized_program_is_not_run(judge):
    _, [row] = judge(lines([{"task_id": 1, "completion": "    return -1 #" + "x" * 2**20}]))
    assert row["result"] == "output limit"


def test_base_and_plus_are_reported_apart(judge):
    problem = PROBLEMS[0] | {
        "canonical_solution": "    return abs(x)",
        "base_input": [[1]],
        "plus_input": [[-1]],
    }
    printed, _ = judge(lines([{"task_id": 1, "completion": "    return x"}]), [problem])
    assert printed.endswith("pass@1 (base): 1.0000\npass@1 (base + plus): 0.0000\n")


def test_all_humaneval_references_pass_without_torch_being_loaded():
    code = (
        "import sys; from selfshot.cli.main import main; main(['judge', '--references']); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("164 of 164 passed\n")
    assert not {"torch", "transformers", "pandas", "numpy"} & set(printed.split())


@pytest.mark.parametrize("name", ["gpt4_cot", "chatgpt_cot"])
def test_published_samples_get_the_verdicts_of_human_eval(shared, tmp_path, name):
    main(["judge", str(shared / f"data/samples/{name}.jsonl"), "--out", str(tmp_path / "out.jsonl")])
    expected = read(shared / f"data/samples/{name}.verdicts.jsonl")
    assert [{key: row[key] for key in expected[0]} for row in read(tmp_path / "out.jsonl")] == expected


@pytest.mark.parametrize(
    ("path", "step", "failures"),
    [
        ("mbpp/mbpp.jsonl", 5, []),
        ("mbpp/sanitized-mbpp.json", 9, []),
        ("humanevalplus/HumanEvalPlus-Mini.jsonl.gz", 8, []),
        ("apps/rows.jsonl.gz", 1, ["2378", "2382", "2386", "2398", "2400", "33"]),
        ("codecontests/problems.jsonl.gz", 25, ["1041_E", "27_B", "136_D"]),
    ],
)
def test_a_sample_of_each_benchmarks_references_passes(shared, bench_with, path, step, failures):
    """benchmarks/judge.py counts them all."""
    problems = load_problems(ProblemSettings(str(shared / "data" / path)))[::step]
    assert [name.partition(".")[0] for name in bench_with().judge.broken(problems)] == failures

import shutil
from pathlib import Path

import pytest

import selfshot
from selfshot.cli.init import EXAMPLES
from selfshot.errors import SelfshotError
from selfshot.experiments.catalogue import PLANNERS, PROPERTIES
from selfshot.experiments.fewshot.check import requests
from selfshot.experiments.fewshot.stages import FewShotPlan
from selfshot.workflow.plans import Plans
from selfshot.workflow.run import Run

BASE = {"problems": str(EXAMPLES), "revision": "a" * 40, "device": "cpu", "dtype": "float32", "shards": 1}
STORED = Path(__file__).parents[1] / "stored/version_1/results"


def plans(**settings):
    return Plans(Run(BASE | settings), PLANNERS)


def moved(before, after):
    """The stages whose folder differs although their inputs' folders do not."""
    keys = {name: stage.key for name, stage in before.stages.items()}
    inputs = {name: stage.inputs for name, stage in before.stages.items()}
    changed = {name: stage for name, stage in after.stages.items() if stage.key != keys.get(name)}
    unmoved = {name for name, stage in after.stages.items() if stage.inputs != inputs.get(name)} - set(
        changed
    )
    assert not unmoved
    return {name for name, stage in changed.items() if stage.inputs == inputs.get(name, stage.inputs)}


FITS = "fit fit_prompts fit_sweep fit_greedy improve_pose"
MODEL = f"{FITS} fetch brainstorm_split"
JUDGE = "preflight brainstorm_split improve_pose"
PROBLEMS = f"{JUDGE} fetch"
SCORES = "render_prompts render_sweep render_greedy"
REPORTS = f"render_default {SCORES}"
EVERY_REPORT = f"{REPORTS} render_extended render_brainstorm render_improve"
FEWSHOT_REPORTS = f"{REPORTS} render_extended"
# For each key: another value, and the first stages that it moves. All that follow them move too.
CHANGES = {
    "problems": ("humaneval", PROBLEMS),
    "mbpp_template": ("{text}", PROBLEMS),
    "problem_split": ("test", PROBLEMS),
    "limit": (7, PROBLEMS),
    **dict.fromkeys(["start_date", "end_date"], ("2024-08-31", PROBLEMS)),
    "skip_broken": (True, JUDGE),
    "skip_unfit": (True, f"{FITS} brainstorm_split"),
    "model": (
        "another/name",
        f"{FEWSHOT_REPORTS} render_improve brainstorm_train",
    ),  # the revision names the weights
    "revision": ("b" * 40, MODEL),
    "trust_remote_code": (True, EVERY_REPORT),
    "device": ("cuda", f"{FEWSHOT_REPORTS} render_improve brainstorm_train"),
    "dtype": ("bfloat16", MODEL),
    "indentation_fill": (False, MODEL),
    "api_key_env": ("OTHER_KEY", EVERY_REPORT),
    "chat_template_kwargs": ({"enable_thinking": False}, MODEL),
    "request_timeout": (3, ""),
    "format": ("chat", FITS),
    "header": ("Hello\n", "fit fit_prompts fit_sweep render_greedy improve_pose"),
    "system_message": ("Hello", f"{FEWSHOT_REPORTS} render_improve brainstorm_split"),
    "chat_instruction": ("Do {problem}", f"{FEWSHOT_REPORTS} render_improve"),
    "decoding": ("sampling", "abridge fit_prompts fit_sweep render_greedy"),
    "generate_decoding": ("greedy", f"abridge {SCORES}"),
    "generate_quota": (7, f"generate {SCORES}"),
    "quota": (7, "generate fit_prompts render_sweep render_greedy"),
    "distance": (7, "generate fit_prompts render_sweep render_greedy improve_pilot"),
    "samples": (3, FEWSHOT_REPORTS),
    "temperature": (0.5, f"extras {REPORTS}"),
    "top_p": (0.5, f"extras {REPORTS}"),
    "max_tokens": (9, FITS),
    "seed": (1, f"abridge {SCORES} brainstorm_split improve_pilot"),
    "abridge_quota": (7, "abridge"),
    "abridge_distance": (7, "abridge"),
    "abridge_sampling": (False, "abridge"),
    "input_split": ("train", "preflight_splits fetch"),
    "input_limit": (7, "render_default render_extended"),
    "selection_metric": ("pass@10", "rank"),
    "rivals": (["reference"], "finalists"),
    "split": (str(STORED / "split.json"), "split"),
    "input_size": (3, "split"),
    "split_seed": (1, "split brainstorm_split improve_pose"),
    "candidates": (1, "select"),
    "candidate_rule": ("logprob", "select"),
    "selection": ("halving", "evaluate"),
    "transfer_samples": (9, "extras"),
    "sweep_quotas": ([5], "fit_sweep"),
    "sweep_distances": ([5], "fit_sweep"),
    "prompts": ([str(STORED / "prompt.json")], "fit_prompts fit_sweep"),
    "instructions": (["Think."], "brainstorm_think"),
    "thoughts": (8, "brainstorm_think"),
    **dict.fromkeys(["thought_tokens", "program_tokens"], (9, "brainstorm_split")),
    **dict.fromkeys(["brainstorm_temperature", "brainstorm_top_p"], (0.5, "brainstorm_split")),
    "programs_per_thought": (3, "brainstorm_label"),
    "programs_per_method": (6, "brainstorm_baselines brainstorm_final"),
    "train_problems": (["humaneval"], "brainstorm_split fetch improve_pose"),
    "validation_problems": ("humaneval", "brainstorm_split fetch improve_pose"),
    "source_filter": (False, "brainstorm_split"),
    **dict.fromkeys(["ranker", "ranker_revision"], ("other", "fetch_ranker")),
    **dict.fromkeys(
        ["ranker_epochs", "ranker_batch_size", "ranker_max_tokens", "ranker_k"], (17, "brainstorm_train")
    ),
    "ranker_learning_rate": (0.1, "brainstorm_train"),
    **dict.fromkeys(["time_limit", "memory_limit_mb", "output_limit_mb"], (5, JUDGE)),
    "python": (shutil.which("python3"), JUDGE),
    "import_paths": ([str(STORED)], JUDGE),
    "sandbox": (False, JUDGE),
    "mean_quota": (7, "improve_pilot"),
    "race_tokens": (7, "improve_pilot"),
    "solvers": (["solvers.test_faults:Raises"], "improve_pilot"),
    "thought_ranker": (str(STORED.parent / "ranker.safetensors"), "improve_pilot"),
    "recipe": ("search", "improve_pose"),
    "train_share": (0.5, "improve_pose"),
    "shards": (
        3,
        "abridge score_prompts score_sweep score_greedy brainstorm_think brainstorm_baselines improve_pilot",
    ),
    **dict.fromkeys(["batch_size", "threads", "concurrency", "kv_memory_mb", "token_budget"], (3, "")),
    **dict.fromkeys(["job_memory_mb", "job_minutes"], (3, "")),
    **dict.fromkeys(["gpu_partition", "gpu_model"], ("h100", "")),
    **dict.fromkeys(["price_input", "price_output"], (1, EVERY_REPORT)),
    "cost_budget": (1, ""),
    "prompt": (str(STORED / "prompt.json"), "improve_pose"),
    "shots": (1, "improve_pose improve_make"),
    "study_experiment": ("improve", ""),
    "study_models": ([{"model": "other", "revision": "b" * 40}], "fetch render_study"),
    "study_problems": (["humaneval"], "fetch render_study"),
    "study_seeds": ([1], "render_study"),
    **dict.fromkeys(["store", "results"], ("elsewhere", "")),
}
# Those that need other settings first.
SERVED = {"base_url": "http://127.0.0.1:1/v1", "decoding": "greedy"}
REWRITING = SERVED | {"format": "chat", "rewrite": True}
SERVER = "fit fit_prompts fit_greedy fetch brainstorm_split improve_pose"
IN_CONTEXT = {
    "base_url": (SERVED, "http://127.0.0.1:2/v1", SERVER),
    "request_options": (SERVED, {"top_p": None}, SERVER),
    "request_headers": (SERVED, {"X-Team": "search"}, SERVER),
    "baseline": ({"prompts": CHANGES["prompts"][0]}, CHANGES["prompts"][0][0], "fit_prompts"),
    "server": (SERVED, "vllm", f"{SERVER} fit_sweep score_sweep render_sweep"),
    "tokenizer": (SERVED | {"server": "vllm"}, "other/name", f"{SERVER} fit_sweep"),
    "race": ({"shots": 1}, "prompts", "improve_pilot"),
    "making_tokens": ({"shots": 1}, 7, "improve_make"),
    "rewrite": (REWRITING | {"rewrite": False, "shots": 1}, True, "improve_make"),
    "rewrite_model": (REWRITING, "other", "improve_make"),
    "rewrite_base_url": (REWRITING, "http://127.0.0.1:2/v1", "improve_make"),
    "rewrite_api_key_env": (REWRITING, "OTHER_KEY", "render_improve"),
    "rewrite_request_options": (REWRITING, {"top_p": None}, "improve_make"),
    "rewrite_max_tokens": (REWRITING, 7, "improve_make"),
    "thoughts_kept": ({"programs_per_method": 6}, 2, "brainstorm_train"),
}


@pytest.fixture(scope="module")
def defaults():
    return plans()


def test_every_setting_has_its_case():
    assert {*CHANGES, *IN_CONTEXT, "abridge", "intermediates"} == set(PROPERTIES)


@pytest.mark.parametrize("key", CHANGES)
def test_a_setting_moves_the_stages_that_it_affects_and_no_others(defaults, key):
    value, first = CHANGES[key]
    assert moved(defaults, plans(**{key: value})) == set(first.split())


@pytest.mark.parametrize("key", IN_CONTEXT)
def test_a_setting_that_needs_others_moves_the_stages_that_it_affects(key):
    context, value, first = IN_CONTEXT[key]
    assert moved(plans(**context), plans(**context | {key: value})) == set(first.split())


def test_without_abridging_there_is_no_such_stage_and_another_split(defaults):
    stages = plans(abridge=False).stages
    assert "abridge" not in stages and stages["split"].key != defaults.stages["split"].key


def test_another_folder_holds_the_same_hashes(defaults):
    keys = [
        [stage.key for stage in each.stages.values()] for each in (defaults, plans(intermediates="other"))
    ]
    assert keys[0] == keys[1]


def test_a_new_release_makes_the_reports_again_and_nothing_else(defaults, monkeypatch):
    monkeypatch.setattr(selfshot, "__version__", "99")
    assert moved(defaults, plans()) == set(EVERY_REPORT.split())


def test_swapping_two_values_is_noticed():
    assert "generate" in moved(plans(quota=5, distance=9), plans(quota=9, distance=5))


def test_editing_a_users_file_moves_what_reads_it(tmp_path):
    problems, prompt = tmp_path / "problems.jsonl", tmp_path / "prompt.txt"
    shutil.copy(EXAMPLES, problems)
    prompt.write_text("One")
    first = plans(problems=str(problems), prompts=[str(prompt)])
    prompt.write_text("Two")
    second = plans(problems=str(problems), prompts=[str(prompt)])
    assert moved(first, second) == {"fit_prompts", "fit_sweep"}
    problems.write_text(EXAMPLES.read_text().replace("sum of", "total of"))
    assert moved(second, plans(problems=str(problems), prompts=[str(prompt)])) == set(PROBLEMS.split())
    with pytest.raises(SelfshotError, match="changed during the run"):
        second.run.problems.load()


def test_a_job_finds_the_run_that_the_main_process_resolved(tmp_path, monkeypatch):
    monkeypatch.setenv("SELFSHOT_RUN", "")
    monkeypatch.setenv("SELFSHOT_SECRETS", "")
    (prompt := tmp_path / "prompt.txt").write_text("One")
    main = plans(intermediates=str(tmp_path), device="auto", dtype="auto", prompts=[str(prompt)])
    main.run.save()
    prompt.unlink()
    job = Plans(Run.current(), PLANNERS)
    assert set(job.stages) == set(main.stages) and not moved(main, job)
    assert "auto" not in (job.run.given("device"), job.run.given("dtype"))


def test_only_humaneval_is_cut_short_by_default():
    cases = [{"problems": "humaneval"}, {}, {"problems": "humaneval", "limit": None}]
    assert [FewShotPlan(Run(BASE | case)).limit for case in cases] == [64, None, None]


def test_the_papers_experiment_is_estimated_from_its_stages():
    abridge, matrix, primary, rivals = 2 * 164, 9 * 8 * 7, 164 - 8, 4 * 29
    assert requests(FewShotPlan(Run(BASE)), 164, 37).total() == abridge + matrix + primary + rivals


@pytest.mark.parametrize(
    ("settings", "blocked", "message"),
    [
        ({"baseline": "missing.txt"}, ["prompts"], "name one of `prompts`"),
        ({"prompts": "missing.txt"}, ["prompts", "sweep"], "missing.txt"),
        (
            {"prompts": str(STORED / "prompt.json"), "format": "chat"},
            ["prompts", "sweep"],
            "`format=completion`",
        ),
        ({"selection": "halving", "decoding": "greedy"}, ["fewshot"], "no budget to halve"),
        ({"split": "missing.json"}, ["fewshot"], "missing.json"),
        ({"candidates": 0}, ["fewshot"], "`candidates` cannot be 0"),
        ({"thoughts_kept": 9}, ["brainstorm"], "keep fewer"),
        ({"solvers": "absent:Name"}, ["improve"], "Cannot load the solver"),
        ({"recipe": "missing.json"}, ["improve"], "missing.json"),
        ({"ranker_epochs": "many"}, ["brainstorm"], "`ranker_epochs`"),
    ],
)
def test_a_mistake_stops_only_the_experiments_that_read_the_setting(settings, blocked, message):
    made = plans(**settings)
    for plan in ("fewshot", "prompts", "sweep", "greedy", "brainstorm", "improve"):
        report = "render_default" if plan == "fewshot" else f"render_{plan}"
        if plan in blocked:
            with pytest.raises(SelfshotError, match=message):
                made.stage(plan, report)
        else:
            assert made.stage(plan, report).name == report


def test_fetch_loads_the_training_problems(tmp_path, tiny_model):
    (more := tmp_path / "more.jsonl").write_text("{not json\n")
    with pytest.raises(SelfshotError, match=r"more\.jsonl"):
        plans(model=str(tiny_model), train_problems=[str(more)]).stages["fetch"].compute()

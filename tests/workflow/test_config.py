import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from selfshot.cli import reference
from selfshot.errors import SelfshotError
from selfshot.experiments.catalogue import CATALOGUE
from selfshot.experiments.fewshot.settings import GivenPrompts
from selfshot.experiments.study.settings import Grid
from selfshot.files import digest
from selfshot.models.settings import ModelSettings
from selfshot.solvers.prompts import Style
from selfshot.workflow import config

PROPERTIES = CATALOGUE.properties
ROOT = Path(__file__).parents[2]
PRESETS = sorted((ROOT / "presets").glob("*.yaml"))


def checked(values):
    config.require_known(values, PROPERTIES)
    return [kind.of(values) for kinds in CATALOGUE.sections.values() for kind in kinds]


def test_the_published_schema_is_valid_and_accepts_the_defaults_and_the_presets():
    schema = json.loads((ROOT / "docs/config.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    for values in ({key: rule["default"] for key, rule in PROPERTIES.items()}, *map(config.load, PRESETS)):
        Draft202012Validator(schema).validate(values)
    assert not Draft202012Validator(schema).is_valid({"qouta": 1})


def test_config_yaml_states_the_defaults():
    assert checked(config.load(ROOT / "config.yaml")) == checked({})


@pytest.mark.parametrize("preset", PRESETS, ids=lambda path: path.stem)
def test_every_preset_is_valid(preset):
    assert checked(config.load(preset)) != checked({})


def test_the_reference_is_up_to_date():
    for path, text in reference.pages(ROOT / "docs").items():
        assert path.read_text() == text, "run python -m selfshot.cli.reference docs"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"qouta": 5}, "`qouta`: did you mean `quota`"),
        ({"Quota": 5}, "did you mean `quota`"),
        ({"Q": 5}, "Q is called `quota`"),
        ({"L": 5}, "L is called `distance`"),
        ({"zzzzzz": 5}, "remove it"),
        ({"quota": "many"}, '`quota` cannot be "many": set it to a whole number, at least 1'),
        ({"quota": 0}, "at least 1"),
        ({"quota": 2.5}, "whole number"),
        ({"quota": True}, "whole number"),
        ({"quota": None}, "whole number"),
        ({"temperature": float("nan")}, "a number, at least 0"),
        ({"temperature": "nan"}, "a number, at least 0"),
        ({"abridge": "perhaps"}, "true or false"),
        ({"decoding": "beam"}, "one of hpb, sampling, greedy"),
        ({"sweep_quotas": ["1", "x"]}, "each a whole number"),
        ({"limit": "most"}, "or auto"),
        ({"gpu_model": "a100-80gb"}, "SLURM plugin"),
        ({"study_models": [{"model": "a", "qouta": 1}]}, "did you mean `quota`"),
        ({"results": "a{b}"}, "without braces"),
    ],
)
def test_a_bad_key_or_value_is_named_with_its_remedy(given, message):
    with pytest.raises(SelfshotError, match=message):
        checked(given)


def typed(*entries):
    return config.from_command_line(entries, PROPERTIES)


def written(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    return config.load(tmp_path / "c.yaml", PROPERTIES)


def test_values_from_the_command_line_equal_those_from_a_file():
    plain = {"abridge": False, "limit": None, "sweep_quotas": [1, 2], "quota": 1000, "temperature": 1.0}
    entries = ["abridge=false", "limit=null", "sweep_quotas=[1,2]", "quota=1e3", "temperature=1"]
    plain |= {"prompts": ["a.txt"], "revision": "7", "decoding": "greedy", "header": None, "split": None}
    entries += ["prompts=a.txt", "revision=7", "decoding=Greedy", "header=None", "split="]
    assert digest(checked(typed(*entries))) == digest(checked(plain))


@pytest.mark.parametrize("text", ["1.10", "007", "1e3", "no", "0x1F", "2024-08-31", "1_000"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_text_that_looks_like_a_number_stays_as_it_was_written(tmp_path, text, quote):
    value = f"{quote}{text}{quote}"
    entries = {
        "revision": value,
        "study_models": f"[{{model: {value}, label: {value}, revision: {value}}}, {value}]",
        "request_headers": f"{{X-Version: {value}}}",
        "prompts": value,
    }
    lines = "".join(f"{key}: {entry}\n" for key, entry in entries.items())
    for values in (written(tmp_path, lines), typed(*map("=".join, entries.items()))):
        model = ModelSettings.of(values)
        assert (model.revision, model.request_headers) == (text, {"X-Version": text})
        assert Grid.of(values).study_models == (dict.fromkeys(["model", "label", "revision"], text), text)
        assert GivenPrompts.of(values).prompts == (text,)


def test_quotes_decide_the_type_of_a_value_that_has_no_schema(tmp_path):
    options = '{stop: ["1", "no", "null"], seed: 1, echo: no, user: null}'
    for values in (written(tmp_path, f"request_options: {options}"), typed(f"request_options={options}")):
        sent = {"stop": ["1", "no", "null"], "seed": 1, "echo": False, "user": None}
        assert ModelSettings.of(values).request_options == sent
    assert Style.of(written(tmp_path, 'system_message: "None"')).system_message == "None"
    assert Style.of(typed("system_message=Rule #1: be brief")).system_message == "Rule #1: be brief"


@pytest.mark.parametrize(
    ("target", "entries", "message"),
    [
        ("improve", "prompts=a quota=300", "set `prompt` in place of `prompts`, and set `mean_quota` in"),
        ("default", "prompt=a", "does not read `prompt`"),
        ("default", "shots=3", "leave out `shots`, which is for the improve target"),
        ("default", "mean_quota=3", "set `quota` in place"),
        ("sweep", "quota=3", "set `sweep_quotas` in place"),
        ("brainstorm", "temperature=1", "set `brainstorm_temperature` in place"),
        ("greedy", "header=a", "leave out `header`"),
        ("prompts", "candidates=2", "leave out `candidates`"),
        ("study", "study_experiment=improve quota=5", "set `mean_quota` in place"),
    ],
)
def test_a_key_that_the_target_does_not_read_is_refused_if_typed(target, entries, message):
    values = typed(*entries.split())
    with pytest.raises(SelfshotError, match=message):
        CATALOGUE.require_read([target], values, values)
    CATALOGUE.require_read(CATALOGUE.targets, values, values)
    assert CATALOGUE.unread_note(CATALOGUE.targets, values) == ""


@pytest.mark.parametrize(
    ("target", "entries", "key", "remedy"),
    [
        ("default", [], "system_message=a", "format=chat"),
        ("greedy", [], "chat_instruction=a {problem}", "format=chat"),
        ("prompts", ["format=Chat"], "header=a", "format=completion"),
        ("prompts", [], "temperature=0.5", "decoding=sampling"),
        ("default", [], "samples=3", "generate_decoding=sampling"),
        ("improve", ["recipe=search"], "shots=3", "recipe=null"),
        ("improve", [], "rewrite_model=big", "race=instruction"),
        ("improve", ["prompt=a.txt"], "header=a", "prompt=null"),
        ("improve", ["format=chat", "prompt=a.yaml"], "system_message=a", "prompt=a.txt"),
        ("study", [], "system_message=a", "study_models=[a, {model: b, format: chat}]"),
        ("study", [], "study_models=[{model: a, shots: 3}]", "study_experiment=improve"),
    ],
)
def test_a_key_that_only_other_settings_would_read_is_refused_or_named(target, entries, key, remedy):
    values = typed(*entries, key)
    with pytest.raises(SelfshotError, match="does not read"):
        CATALOGUE.require_read([target], values, values)
    CATALOGUE.require_read([target], values, ())
    assert "does not read" in CATALOGUE.unread_note([target], values)
    CATALOGUE.require_read([target], values | typed(remedy), values)
    assert CATALOGUE.unread_note([target], values | typed(remedy)) == ""


@pytest.mark.parametrize("key", ["header", "system_message", "chat_instruction"])
def test_a_setting_with_a_placeholder_that_nothing_fills_is_refused(key):
    text = "Do {question}, {problem}" if key == "chat_instruction" else "Do {problem}"
    with pytest.raises(SelfshotError, match=f"Nothing would fill .* in `{key}`"):
        Style.of({key: text})


def test_a_files_unread_key_is_named_unless_it_has_its_default():
    values = {"quota": 5, "candidates": 8, "sweep_quotas": [30, 100, 300], "thoughts": "many", "seed": 3}
    assert CATALOGUE.unread_note(["improve"], values) == (
        "The improve target does not read these settings: `quota` (it reads `mean_quota`), `thoughts`."
    )


@pytest.mark.parametrize("preset", PRESETS, ids=lambda path: path.stem)
def test_some_targets_read_all_of_a_preset(preset):
    own = preset.stem.partition("-")[0]
    targets = [own] if own in CATALOGUE.targets else ["extended", "sweep"]
    CATALOGUE.require_read(targets, values := config.load(preset), ())
    assert CATALOGUE.unread_note(targets, values) == ""


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    clean = ROOT / "config.yaml"
    (tmp_path / "c.yaml").write_bytes(
        b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip()
    )
    assert config.load(tmp_path / "c.yaml") == config.load(clean)


def test_broken_yaml_is_named_with_its_line(tmp_path):
    (tmp_path / "c.yaml").write_text("quota: 5\n\tseed: 1\n")
    with pytest.raises(SelfshotError, match=r"c\.yaml, line 2"):
        config.load(tmp_path / "c.yaml")

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from selfshot.cli import reference
from selfshot.errors import SelfshotError
from selfshot.experiments.catalogue import PROPERTIES, SECTIONS
from selfshot.files import digest
from selfshot.workflow import config

ROOT = Path(__file__).parents[2]
PRESETS = sorted((ROOT / "presets").glob("*.yaml"))


def checked(values):
    config.require_known(values, PROPERTIES)
    return [kind.of(values) for kinds in SECTIONS.values() for kind in kinds]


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
        ({"results": "a{b}"}, "without braces"),
    ],
)
def test_a_bad_key_or_value_is_named_with_its_remedy(given, message):
    with pytest.raises(SelfshotError, match=message):
        checked(given)


def test_values_from_the_command_line_equal_those_from_a_file():
    typed = {"abridge": False, "limit": None, "sweep_quotas": [1, 2], "quota": 1000, "temperature": 1.0}
    parsed = {"abridge": "false", "limit": "null", "sweep_quotas": ["1", "2"], "quota": 1e3, "temperature": 1}
    typed |= {"prompts": ["a.txt"], "revision": "7", "decoding": "greedy"}
    parsed |= {"prompts": "a.txt", "revision": 7, "decoding": "Greedy"}
    assert digest(checked(parsed)) == digest(checked(typed))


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

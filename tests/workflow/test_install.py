"""The package as users install it. Its libraries come from this environment, which saves downloading them."""

import re
import subprocess
import sys
import sysconfig
import tomllib
import venv

import pytest
import yaml

from workflow.running import ROOT, contents, set_up


def install(source, folder):
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, source], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/selfshot"


@pytest.mark.real_model
def test_a_wheel_does_the_main_job_in_a_folder_with_a_space(tmp_path, finished):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    selfshot = install(*tmp_path.glob("*.whl"), tmp_path / "an environment")
    folder = set_up(tmp_path / "my work")
    command = [selfshot, "run", "--config", f"store={finished / '.selfshot/store'}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "an environment" in done.stderr  # Snakemake names the profile that it found
    assert contents(folder / "results/tables") == contents(finished / "results/tables")


@pytest.mark.real_model
def test_a_git_url_brings_the_presets_and_profiles(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    selfshot = install(f"git+{ROOT.as_uri()}", tmp_path / "environment")
    subprocess.run([selfshot, "init"], cwd=tmp_path, check=True)
    plan = [selfshot, "run", "--dry-run", "--configfile", "presets/cpu.yaml", "--profile", "profiles/slurm"]
    assert "abridge" in subprocess.check_output(plan, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)


def test_help_imports_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "selfshot", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\|.*\| +(\w+)", done.stderr.partition(" site\n")[2]))
    assert imported - sys.stdlib_module_names == {"selfshot"}


def test_the_conda_environment_has_each_library_at_its_pinned_version():
    def name(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    pinned = yaml.safe_load((ROOT / "envs/selfshot.yaml").read_text())["dependencies"][-1]["pip"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = set(map(name, project["dependencies"] + extras["datasets"] + extras["gepa"]))
    assert set(map(name, pinned)) == needed - {"snakemake"}
    assert set(pinned) <= set((ROOT / "constraints.txt").read_text().splitlines())

"""What the Snakefile does before it defines a rule."""

import logging
import shlex
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from selfshot.errors import ERROR, SelfshotError
from selfshot.files import check_room, digest, writing
from selfshot.workflow import config, secrets
from selfshot.workflow.bundle import PACKAGE
from selfshot.workflow.plans import Planners, Plans
from selfshot.workflow.publication import closing_words
from selfshot.workflow.run import Run

_claim = FileLock(".snakemake/selfshot.lock", thread_local=False)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exit with the sentence alone: Snakemake prints any other exception with a traceback."""
    try:
        yield
    except SelfshotError as error:
        sys.exit(f"{ERROR}{error}")


def configure(basedir: Path, overrides: Mapping[str, Any], known: Collection[str]) -> Run:
    """The working folder's config.yaml, or else the workflow's, under what the command line gave."""
    own = Path("config.yaml")
    values = config.load(own if own.exists() else basedir / own) | dict(overrides)
    config.require_known(values, known)
    return Run(values)


def start(workflow: Any, overrides: Mapping[str, Any], known: Collection[str], planners: Planners) -> Plans:
    """Make the run, or in a cluster's job find it."""
    secrets.hide_from_command_line()
    if not workflow.is_main_process:
        return Plans(Run.current(), planners)
    logging.raiseExceptions = False  # on a full disk, each line of Snakemake's log would print a traceback
    with plain_errors():
        plans = Plans(configure(Path(workflow.basedir), overrides, known), planners)
        if not workflow.output_settings.dryrun:
            _claim_folder()
        plans.run.save()
    workflow.register_resource("server", 1)
    return plans


def wanted(plans: Plans, plan: str, stage: str, part: Callable[[Any], object]) -> Callable[[object], object]:
    """For a rule's input or params, so that a plan's mistake is met only if its target is wanted."""

    def found(_: object) -> object:
        with plain_errors():
            return part(plans.stage(plan, stage))

    return found


def published(plans: Plans, plan: str, target: str = "") -> Callable[[object], object]:
    return wanted(plans, plan, f"render_{target or plan}", lambda report: [*report.copies, str(report.stamp)])


def finish(workflow: Any, plans: Plans) -> None:
    made = {str(file) for job in workflow.dag.jobs for file in job.output}
    print(closing_words(plans.reports, made), end="", flush=True)


def shell_prefix(workflow: Any) -> str:
    """Define the `selfshot` of the rules' commands, so that Snakemake's environment need not be activated.

    With `exec` a job is Snakemake's own child, and so can tell when Snakemake has been killed.
    """
    python = f"exec {shlex.quote(sys.executable)}"
    if "CONDA" in {method.name for method in workflow.deployment_settings.deployment_method}:
        python = f"PYTHONPATH={shlex.quote(str(_package_alone()))} exec python"
    function = f'selfshot() {{ SELFSHOT_PARENT=$PPID {python} -P -m selfshot "$@"; }};'
    return "set -euo pipefail; " + function.replace("{", "{{").replace("}", "}}")


def _package_alone() -> Path:
    """A folder that lends a conda environment this selfshot, without the libraries installed beside it."""
    link = Path(".snakemake/selfshot-packages", digest(PACKAGE), "selfshot")
    with writing(link), suppress(FileExistsError):
        link.symlink_to(PACKAGE)
    return link.parent


def _claim_folder() -> None:
    """The kernel frees this lock when a run is killed. Whoever holds it knows Snakemake's own to be stale."""
    with writing(Path(_claim.lock_file)):
        try:
            _claim.acquire(blocking=False)
        except Timeout as error:
            raise SelfshotError(
                f"Another run is at work in {Path.cwd()}: wait for it to end, or start from another folder."
            ) from error
    check_room(Path(".snakemake"))
    shutil.rmtree(".snakemake/locks", ignore_errors=True)

"""All that the Snakefile and its rules ask of the package, and all that the package asks of Snakemake."""

import io
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from selfshot.errors import ERROR, SelfshotError
from selfshot.files import check_room, digest, writing
from selfshot.progress import JOB_LINES, printable
from selfshot.store.locks import require_locks
from selfshot.workflow import config
from selfshot.workflow.bundle import PACKAGE
from selfshot.workflow.graph import Graph
from selfshot.workflow.loading_time import loading_shares
from selfshot.workflow.machine import Allowance
from selfshot.workflow.process import stop_promptly
from selfshot.workflow.publication import ReportStage, closing_words, folder_of, mark_unasked, mark_unfinished
from selfshot.workflow.run import SECRETS, Run, Running, Saved
from selfshot.workflow.stage import Stage
from selfshot.workflow.targets import DEFAULT, Catalogue, target_named

PYTHON = "SELFSHOT_PYTHON"  # the variable that names it, so that no environment need be activated

_claim = FileLock(".snakemake/selfshot.lock", thread_local=False)
_launched: dict[tuple[int, str | None], "Launch"] = {}


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exit with the sentence alone: Snakemake prints any other exception with a traceback."""
    try:
        yield
    except SelfshotError as error:
        sys.exit(f"{ERROR}{error}")


def start(workflow: Any, given: Mapping[str, Any], catalogue: Catalogue) -> "Launch":
    """Snakemake reads a module's Snakefile again for each `use rule`."""
    if (name := (id(workflow), workflow.modifier.namespace)) not in _launched:
        with plain_errors():
            _launched[name] = Launch(workflow, given, catalogue)
    if _launched[name].is_module:  # its `prefix` is in the folders already
        workflow.modifier.path_modifier = type(workflow.modifier.path_modifier)(None, None, workflow)
    return _launched[name]


class Launch:
    """Nothing is planned, and no hub or server is asked, until Snakemake builds its graph of jobs."""

    def __init__(self, workflow: Any, given: Mapping[str, Any], catalogue: Catalogue) -> None:
        self._workflow, self._catalogue = workflow, catalogue
        self.is_module = workflow.modifier.parent_modifier is not None
        self.variable = "_".join(filter(None, ["SELFSHOT_RUN", workflow.modifier.namespace]))
        self._typed: dict[str, Any] = {}
        self._published: set[str] = set()  # targets whose results are wanted
        self._logs: list[tuple[str, Path]] = []  # of the jobs to run, with their rules
        _hide_secrets()
        # A job of the user's own reads the module too, even when the run needs nothing from it.
        is_idle = self.is_module and not os.environ.get(self.variable)
        saved = None if workflow.is_main_process or is_idle else Saved.read(self.variable)
        self.values = saved.values[""] if saved else self._configure(given)
        self.running = running = Running.of(self.values)
        self.results, self.work = (Path(p).expanduser() for p in (running.results, running.intermediates))
        self.default = target_named("all", self.values)
        self.graph = Graph(catalogue, saved.run if saved else self._resolve, saved)
        os.environ[PYTHON] = sys.executable
        os.environ.setdefault(self.variable, "")
        self._build, workflow._build_dag = workflow._build_dag, self._build_dag  # Snakemake has no such hook
        if not (saved or self.is_module):
            stop_promptly(workflow)
            logging.raiseExceptions = False  # on a full disk, each line of its log would print a traceback
            if self._deploys("APPTAINER"):
                raise SelfshotError(
                    "selfshot's rules name no container for `--sdm apptainer`: start `selfshot run` itself "
                    "inside one, or use `--sdm conda`."
                )
            if not workflow.output_settings.dryrun:
                _claim_folder()

    # For the rules

    def after(self, *rules: str) -> Callable[[Any], list[str]]:
        """A stage's inputs: the files of the rules named, as far as its settings need them."""

        @plain_errors()
        def inputs(wildcards: Any) -> list[str]:
            stage = self.graph.stage(wildcards.key)
            if rules and (others := {earlier.rules[-1] for earlier in stage.earlier} - set(rules)):
                raise SelfshotError(f"{stage.name} reads {min(others)}: name that among its rule's inputs.")
            return stage.inputs

        return inputs

    def of_stage(self, amount: Callable[[Stage], object]) -> Callable[[Any], object]:
        """A job's threads, or a resource. One of a study's models may be served, and the next on a GPU."""
        return lambda wildcards: amount(self.graph.stage(wildcards.key))

    def usual(self, resource: str) -> str | None:
        """The name that `--default-resources` gives it, with or without quotes."""
        given = self._workflow.resource_settings._parsed_default_resources.get(resource)
        return str(given.raw).strip("'\"") if given and given.raw else None

    def files(self, target: str) -> list[Path]:
        return [folder_of(target, self.results) / name for name in self._catalogue.targets[target].files]

    def key(self, target: str) -> Callable[[Any], str]:
        """The key of a target's last stage."""

        @plain_errors()
        def key(_: object) -> str:
            self.graph.wanted.add(target)
            return self.graph.last(target).key

        return key

    def report(self, target: str) -> Callable[[Any], list[str]]:
        """The hashed files of a target. Copies of any others are stale, whatever their dates."""

        @plain_errors()
        def inputs(wildcards: Any) -> list[str]:
            self._published.add(target)
            self.key(target)(wildcards)
            if not (report := self._report(target)).stamp.exists():
                self._renew(*self.files(target))
            elif self._executes:
                report.restore()
            return report.files

        return inputs

    def problem(self, wildcards: Any) -> str:
        """The hashed file of one problem in a stage."""
        with plain_errors():
            file = self.graph.named(wildcards.stage).folder / "problems" / f"{wildcards.task}.jsonl"
        copy = self.results / "problems" / wildcards.stage / f"{wildcards.task}.jsonl"
        if not (file.exists() and copy.exists() and file.read_bytes() == copy.read_bytes()):
            self._renew(copy)
        return str(file)

    def command(self, step: str, *arguments: str) -> str:
        """With `exec` a job is Snakemake's own child, and so can tell when Snakemake has been killed."""
        python = f'exec "${PYTHON}"'
        if self._deploys("CONDA"):
            python = f"PYTHONPATH={_package_alone()} exec python"
        words = " ".join([self.variable, step, *arguments])
        return f"SELFSHOT_PARENT=$PPID {python} -P -m selfshot stage --log {{log:q}} -- {words}"

    def finish(self) -> None:
        """Print the answer, and say which other results these settings did not make."""
        reports = []
        for target in self._catalogue.targets:
            if target in self._published or any(folder_of(target, self.results).glob(".from-*")):
                with suppress(SelfshotError):
                    reports.append(self._report(target))
        print(loading_shares(self._logs) + closing_words(reports, self._publishing()), end="", flush=True)

    # Around Snakemake's own steps

    def _configure(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Snakemake has read the files and the command line, but guessed at types."""
        if self.is_module:
            return self._in_own_folders(given)
        sources, properties = self._workflow.config_settings, self._catalogue.properties
        values = dict(given)
        for file in sources.configfiles:
            values = config.merged(values, config.load(Path(file), properties))
        self._typed = config.from_command_line(sources.config_args or (), properties)
        # A cluster's jobs would get these in their commands. They read the saved run instead.
        sources.config_args = [e for e in sources.config_args or () if e.partition("=")[0] not in SECRETS]
        return config.own(properties) | config.merged(values, self._typed)

    def _in_own_folders(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Two modules may share a store, but Snakemake cannot choose between two rules for one file."""
        own, modifier = Running.of(given), self._workflow.modifier
        results, work = (
            Path(modifier.path_modifier.replace_prefix(str(Path(folder).expanduser())))
            for folder in (own.results, own.intermediates)
        )
        values = {**given, "results": str(results), "intermediates": str(work)}
        if any(other._workflow is self._workflow and other.work == work for other in _launched.values()):
            values["store"] = given.get("store") or str(work / "store")
            values["intermediates"] = str(work / "modules" / modifier.namespace)
        return values

    def _resolve(self) -> Run:
        config.require_known(self.values, self._catalogue.properties)
        run = Run(self.values, allowance=self._allowance())
        if self._executes:
            require_locks(Path(run.backend.settings.store or "."))
        return run

    def _build_dag(self) -> None:
        if not self._workflow.is_main_process:
            self._build()
            return
        with plain_errors():
            try:
                self._aim_at_stages()
                dag = self._workflow.dag
                dag.targetfiles = set(map(self._usual_name, dag.targetfiles))
                dag.forcefiles = set(map(self._usual_name, dag.forcefiles))
                self._build()
                self._require_usual_names()
                self._catalogue.require_read(self.graph.wanted, self.values, self._typed)
            except BaseException:
                for target in self._published if self._executes else ():
                    mark_unfinished(folder_of(target, self.results))
                raise
            if note := self._catalogue.unread_note(self.graph.wanted, self.values):
                print(f"selfshot: {note}", file=sys.stderr)
            if self.graph.stages and self._executes:
                self._prepare_jobs()

    def _aim_at_stages(self) -> None:
        """A stage's rule has wildcards, so as a target it stands for the run's own files of that stage."""
        dag = self._workflow.dag
        stages = {r for r in self._workflow.rules if self._is_own(r) and "key" in r.wildcard_names}
        has_aim = self.is_module or self._workflow.dag_settings.targets
        if not has_aim and any(rule.name in dag.untilrules for rule in stages):
            dag.targetrules = {rule for rule in self._workflow.rules if rule.name in dag.untilrules}
        for rule in stages & set(dag.targetrules):
            named = self._stage_of(rule)
            parts = [
                {"target": stage.name, "key": stage.key, "shard": str(shard)}
                for stage in named.plan.last.lineage()
                if stage.name == named.name  # one rule may serve several rounds or models
                for shard in range(stage.shards or 1)
            ]
            files = (str(file.apply_wildcards(part)) for part in parts for file in rule.output)
            dag.targetfiles = {*dag.targetfiles, *files}
        dag.targetrules = set(dag.targetrules) - stages

    def _stage_of(self, rule: Any) -> Stage:
        if "task" in rule.wildcard_names:
            raise SelfshotError(f"Name the problem by its file: {self.results}/problems/STAGE/TASK.jsonl.")
        if "target" not in rule.wildcard_names:
            return self.graph.named(Path(rule.output[0].partition("-{key")[0]).name)
        if self.default == DEFAULT:
            raise SelfshotError(
                f"{rule.name} is a stage of several targets: set `prompts`, or name one, as in "
                f"`selfshot run greedy --until {rule.name}`."
            )
        return self.graph.named(self.default)

    def _usual_name(self, file: str) -> str:
        """A result as its rule spells it, or the folder that a rule makes it in. Snakemake knows no other."""
        path, results = (Path(os.path.abspath(each)) for each in (file, self.results))  # noqa: PTH100
        if not path.is_relative_to(results):
            return file
        rules = [r for r in self._workflow.rules if self._is_own(r) or r.wildcard_names == {"stage", "task"}]
        inside = path.relative_to(results)
        names = (str(self.results / each) for each in (inside, *inside.parents))
        return next((name for name in names if any(rule.is_producer(name) for rule in rules)), file)

    def _require_usual_names(self) -> None:
        for job in self._workflow.dag.jobs:
            for file in job.input:
                if (usual := self._usual_name(file)) != file:
                    raise SelfshotError(
                        f"Rule {job.rule.name} reads {file}, a name that no run renews: write {usual}."
                    )

    def _is_own(self, rule: Any) -> bool:
        return f" {self.variable} " in (rule.shellcmd or "")

    def _prepare_jobs(self) -> None:
        workflow, stages = self._workflow, self.graph.stages
        for target in self._publishing():
            is_due = any(str(self.files(target)[0]) in job.output for job in workflow.dag.needrun_jobs())
            mark_unfinished(folder_of(target, self.results), is_due)
            mark_unasked(folder_of(target, self.results), self.graph.run.unasked)
        self.graph.run.save({key: stage.plan for key, stage in stages.items()}, self.variable)
        workflow.register_resource("server", 1)
        local = [s.plan.run for s in stages.values() if s.plan.run.is_auto and not s.model.settings.base_url]
        if local and not self.graph.run.allowance.cluster_jobs:  # stages side by side fit in memory too
            workflow.register_resource("model", min(run.running.shards for run in local))
        for job in workflow.dag.needrun_jobs():
            if job.output and (text := job.rule.docstring) and self._is_own(job.rule):
                self._logs += [(job.rule.name, Path(log)) for log in job.log]
                run = stages[key].plan.run.name if (key := job.wildcards.get("key")) else ""
                part = f" (part {job.wildcards.shard})" if "shard" in job.wildcards_dict else ""
                sentence = text.partition("\n")[0].rstrip(".")
                JOB_LINES[job.output[0]] = (
                    f"{printable(run)}{': ' * bool(run)}{job.rule.name}: {sentence}{part}"
                )

    def _publishing(self) -> set[str]:
        """The targets that this run goes to the end of, which `--until` may prevent."""
        made = {str(file) for job in self._workflow.dag.jobs for file in job.output}
        return {target for target in self._published if str(self.files(target)[0]) in made}

    def _report(self, target: str) -> ReportStage:
        report = self.graph.last(target)
        assert isinstance(report, ReportStage)
        return report

    def _renew(self, *files: Path) -> None:
        self._workflow.dag.forcefiles.update(map(str, files))

    @property
    def _executes(self) -> bool:
        workflow = self._workflow
        return bool(
            workflow.is_main_process and workflow.executor_plugin and not (workflow.dryrun or workflow.touch)
        )

    def _deploys(self, method: str) -> bool:
        return method in {each.name for each in self._workflow.deployment_settings.deployment_method}

    def _allowance(self) -> Allowance:
        settings, given = self._workflow.resource_settings, self._workflow.global_resources
        values = (given[name].value if name in given else None for name in ("mem_mb", "gpu"))
        memory, gpus = (value if isinstance(value, int) else None for value in values)
        cores, jobs = settings.cores, settings.nodes
        if jobs or (cores == 1 and not self._executes):
            # A dry run is not told the executor, nor that its one core is only a stand-in.
            from snakemake.cli import parse_args

            with redirect_stderr(io.StringIO()), suppress(SystemExit):  # Snakemake's API has no command line
                typed = parse_args(sys.argv[1:])[1]
                if jobs and typed.executor not in (None, "local", "dryrun", "touch"):
                    return Allowance(cores, memory, gpus, jobs)
                cores = min(filter(None, [typed.cores, jobs]), default=None)
        return Allowance(cores, memory, gpus)


def _hide_secrets() -> None:
    """Snakemake's log begins with the command."""
    for index, argument in enumerate(sys.argv):
        for key in SECRETS:
            if f"{key}=" in argument:
                sys.argv[index] = f"{key}=[secret]"


def _package_alone() -> Path:
    """A folder that lends a conda environment this selfshot, without the libraries installed beside it."""
    link = Path(".snakemake/selfshot-packages", digest(PACKAGE), "selfshot")
    with writing(link), suppress(FileExistsError):
        link.symlink_to(PACKAGE)
    return link.parent


def _claim_folder() -> None:
    """The kernel frees this lock when a run is killed. Whoever holds it knows Snakemake's own to be stale."""
    require_locks(Path(".snakemake"))
    with writing(Path(_claim.lock_file)):
        try:
            _claim.acquire(blocking=False)
        except Timeout as error:
            raise SelfshotError(
                f"Another run is at work in {Path.cwd()}: wait for it to end, or start from another folder."
            ) from error
    check_room(Path(".snakemake"))
    shutil.rmtree(".snakemake/locks", ignore_errors=True)

"""`selfshot stage FOLDER`: one job of the workflow."""

import argparse
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from selfshot.errors import ERROR, SelfshotError
from selfshot.files import writing
from selfshot.workflow.startup import whole_process
from selfshot.workflow.stopping import on_first_signal

log = logging.getLogger(__name__)


@whole_process()
def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="selfshot stage", description=__doc__)
    parser.add_argument("folder", help="the name of a stage's folder")
    parser.add_argument("step", choices=["run", "validate", "publish", "extract"])
    parser.add_argument("--part", default="0", help="a shard, or for `extract` a problem")
    parser.add_argument("--log", type=Path, required=True)
    options = parser.parse_args(arguments)
    name = options.folder.rpartition("-")[0]
    _log_to(options.log, f"{name} {options.part}")
    if parent := os.environ.pop("SELFSHOT_PARENT", None):
        threading.Thread(target=_die_with, args=(int(parent),), daemon=True).start()
    on_first_signal(lambda number: sys.exit(128 + number))  # on its way out, a search saves its nodes
    from selfshot.experiments.catalogue import PLANNERS
    from selfshot.workflow.plans import Plans
    from selfshot.workflow.run import Run

    try:
        run = Run.current(int(os.environ.get("OMP_NUM_THREADS", "1")))  # Snakemake sets the job's threads
        if not (stage := Plans(run, PLANNERS).in_folder(options.folder)):
            raise SelfshotError("selfshot changed during the run: run the same command again.")
        getattr(stage, options.step)(options.part if options.step == "extract" else int(options.part))
    except SelfshotError as error:
        with writing(options.log), options.log.open("a") as file:  # the console prints it when the run ends
            print(f"{ERROR}{error}", file=file)
        sys.exit(1)
    except Exception:
        log.exception("This is a fault in selfshot:")
        sys.exit(1)


def _log_to(path: Path, job: str) -> None:
    with writing(path):
        path.write_text("")
        logging.basicConfig(format=f"  {job}: %(message)s", force=True)
        file = logging.FileHandler(path)
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger().addHandler(file)


def _die_with(parent: int) -> None:
    """Nobody will record this job's result, and the next run would find it holding locks and a GPU."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGKILL)

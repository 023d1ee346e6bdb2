"""`selfshot stage`: one job of the workflow."""

import argparse
import logging
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from selfshot.errors import ERROR, SelfshotError
from selfshot.files import writing
from selfshot.workflow.process import die_with, on_first_signal, whole_process

log = logging.getLogger(__name__)


@whole_process()
def main(arguments: Sequence[str]) -> None:
    began = time.perf_counter()
    parser = argparse.ArgumentParser(prog="selfshot stage", description=__doc__)
    parser.add_argument("variable", help="the environment variable that names the saved run")
    parser.add_argument("step", help="a method of the stage")
    parser.add_argument("key", help="the stage's hash")
    parser.add_argument("part", nargs="*", help="a shard, a problem or a file")
    parser.add_argument("--log", type=Path, required=True)
    options = parser.parse_args(arguments)
    name = next((part for part in options.log.parts if options.key in part), options.step).partition("-")[0]
    _log_to(options.log, " ".join([name, *options.part]).replace("%", "%%"))
    if parent := os.environ.pop("SELFSHOT_PARENT", None):
        die_with(int(parent))
    on_first_signal(lambda number: sys.exit(128 + number))  # on its way out, a search saves its nodes
    from selfshot.workflow.loading_time import note_loading
    from selfshot.workflow.run import Saved
    from selfshot.workflow.stage import stages_of

    try:
        threads = int(os.environ.get("OMP_NUM_THREADS", "1"))  # Snakemake sets it
        stage = stages_of(Saved.read(options.variable), options.key, threads)[options.key]
        is_shard = options.step in ("run", "validate")
        getattr(stage, options.step)(*(map(int, options.part) if is_shard else options.part))
        note_loading(options.log, time.perf_counter() - began)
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

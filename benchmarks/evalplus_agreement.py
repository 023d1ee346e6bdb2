"""Count the MBPP+ samples on which the evalplus package and `selfshot judge` agree.

selfshot judge samples.jsonl --problems mbpp+ --out verdicts.jsonl
python benchmarks/evalplus_agreement.py verdicts.jsonl

The second command needs evalplus and not selfshot, and runs the samples outside the sandbox.
MBPP_OVERRIDE_PATH names a copy of MbppPlus.jsonl.gz, which evalplus otherwise downloads.
"""

import json
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from evalplus.data.mbpp import get_mbpp_plus
from evalplus.eval import PASS, untrusted_check
from evalplus.eval._special_oracle import MBPP_OUTPUT_NOT_NONE_TASKS
from evalplus.gen.util import trusted_exec

PROBLEMS = get_mbpp_plus()


@cache
def answers(task_id: str, part: str) -> Any:
    problem = PROBLEMS[task_id]
    function = problem["entry_point"]
    is_match = function in MBPP_OUTPUT_NOT_NONE_TASKS
    return trusted_exec(problem["canonical_solution"], problem[part], function, True, is_match)


def passes(task_id: str, program: str, part: str) -> bool:
    problem, (values, seconds) = PROBLEMS[task_id], answers(task_id, part)
    given = program, problem[part], problem["entry_point"], values, problem["atol"], seconds
    return bool(untrusted_check("mbpp", *given, fast_check=True)[0] == PASS)


def main(verdicts: Path) -> None:
    counts: Counter[str] = Counter()
    for sample in map(json.loads, verdicts.read_text().splitlines()):
        task_id, program = "Mbpp/" + str(sample["task_id"]).removeprefix("Mbpp/"), sample["solution"]
        base = passes(task_id, program, "base_input")
        theirs = base, base and passes(task_id, program, "plus_input")
        ours = sample["verdict"].get("base_passed", False), sample["passed"]
        counts.update(samples=1, base=base, plus=theirs[1], agree=ours == theirs)
        if ours != theirs:
            print(f"{task_id}: selfshot {ours}, evalplus {theirs}, {sample['verdict']}\n{program}")
    print("{agree} of {samples} agree; evalplus passes {base} on base and {plus} on plus".format_map(counts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

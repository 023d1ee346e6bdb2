"""selfshot's side of the test: one recipe, solved as `improve` solves it.

A run would also decode greedily, for its baseline, and the server's cost could not be told apart.
"""

import json
from pathlib import Path

from selfshot import api
from selfshot.evaluation.session import Session
from selfshot.solvers.recipe_file import read_recipe


def main() -> None:
    run = json.loads(Path("run.json").read_text())
    problems = api.load_problems(api.ProblemSettings(run["problems"]))
    model = api.open_generator(api.ModelSettings.of(run))
    recipe, _ = read_recipe(Path(run["recipe"]))
    with api.Judge(api.JudgeSettings()) as judge:
        solved = Session(model, judge).solve([(recipe, problem.task) for problem in problems])
    Path("programs.json").write_text(json.dumps({s.trial.task_id: "".join(s.programs) for s in solved}))


if __name__ == "__main__":
    main()

# Choose a recipe on training problems, and test it once. The rule `validate` follows each model job.

RULES |= dict(
    improve_pose=JUDGE_JOB,
    improve_make=SOLVER_JOB,
    improve_pilot=SOLVER_JOB,
    improve_final=SOLVER_JOB,
    improve_choose=SMALL_JOB,
    improve_test=SOLVER_JOB,
    render_improve=SMALL_JOB,
)

# Choose a recipe on training problems, and test it once. The rule `validate` follows each model job.

RULES |= dict(
    improve_pose="judge",
    improve_make="solver",
    improve_pilot="solver",
    improve_final="solver",
    improve_choose="small",
    improve_test="solver",
    render_improve="small",
)

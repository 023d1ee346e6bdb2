# `improve` on MBPP: the figures in the docs. For a file that you have, add `--config problems=FILE`.
problems: mbpp
# One assert is shown, to choose by. All of them score.
mbpp_template: "{text}\nDefine `{signature}` so that it passes these tests:\n{first_test}"
race_tokens: 120000

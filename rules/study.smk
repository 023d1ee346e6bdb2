# A study's runs have the stages of their experiment. Each gets a rule, named with the start of its hash.

RULES |= dict(render_study="small")

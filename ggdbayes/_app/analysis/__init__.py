"""`analyze`, and its result. This file imports nothing, so that ``--help`` is fast."""

STAGES = ("selection", "map", "posterior", "checks", "evaluation", "certificates")
KERNELS = ("auto", "ranked", "gibbs", "nuts")

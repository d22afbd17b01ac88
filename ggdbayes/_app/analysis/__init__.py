"""`analyze`, and its result. This file imports nothing, so that ``--help`` is fast."""

STAGES = ("selection", "map", "posterior", "checks", "evaluation", "certificates")
PAPER_STAGES = ("map", "posterior", "checks")  # These are for two classes only.
KERNELS = ("auto", "ranked", "gibbs", "nuts")

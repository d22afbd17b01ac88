"""The stages of `analyze`, named after its result's members. No imports, so --help is fast."""

STAGES = ("selection", "map", "posterior", "checks", "evaluation", "certificates")

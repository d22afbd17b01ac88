"""Files saved by each release, which must open whole, predict the same and verify.

`saved/` holds those of 0.1.0, and `saved/0.2.0/` those of 0.2.0. `expected/` holds what each
release made of its own files, on the synthetic rows in `data/`. Never edit or regenerate them.
"""

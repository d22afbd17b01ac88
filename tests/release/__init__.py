"""What release 0.1.0 (commit 03e481b) did, as tests that use only the public interface.

Later code may add to all of this, but a failure here means that a user's program, script or saved
certificate would break. Mend the code, and leave `data/`, `saved/` and `expected/` as they are.
The data are synthetic. `record.py` made the other two folders by running that release.
"""

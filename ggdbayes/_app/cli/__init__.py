"""The command line, and its exit statuses."""

DONE, FAILED, BAD_INPUT, UNRELIABLE, INTERRUPTED = 0, 1, 2, 3, 130

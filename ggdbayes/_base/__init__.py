"""Errors, text, files and memory. Nothing here knows of data or of a classifier."""

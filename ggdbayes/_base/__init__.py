"""Input checks, errors, display and progress. Nothing here knows of a classifier's fit."""

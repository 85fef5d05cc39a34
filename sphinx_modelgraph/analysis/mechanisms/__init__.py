"""Mechanisms, which are found in the data flow of a run and never by a name."""

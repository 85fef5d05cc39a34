"""Compares `Trace.facts()` with what the libraries' own configs say."""

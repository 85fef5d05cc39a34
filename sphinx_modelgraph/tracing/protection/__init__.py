"""Protects the user's files, process and machine from the code that a trace runs."""

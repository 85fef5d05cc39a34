"""Checks the columns for training costs and receptive fields against what torch really does."""

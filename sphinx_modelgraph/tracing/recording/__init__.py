"""What all tracers share: watching a run, and writing down its facts."""

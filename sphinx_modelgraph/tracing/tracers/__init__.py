"""The tracers `eager`, `fx` and `autograd`. Each takes a ModelRun and returns a GraphDraft."""

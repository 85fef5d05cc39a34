"""Whether the default figure of a model shows what the figure of its paper shows."""

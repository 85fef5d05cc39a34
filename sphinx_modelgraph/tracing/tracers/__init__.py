"""The three tracers. Each turns a run into a draft."""

"""Getting a model and its inputs, and leaving a caller's as they were."""

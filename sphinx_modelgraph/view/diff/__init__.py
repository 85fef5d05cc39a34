"""What to say about the changes between two graphs: one merged figure, and summaries in text."""

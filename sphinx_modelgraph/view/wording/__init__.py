"""The words of a view: titles, settings, counts and notes."""

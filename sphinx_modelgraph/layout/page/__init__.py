"""Panels with their headings and notes, and the page on which they stand together."""

"""What a reader of a page can select, search for and open, beyond the words in the boxes."""

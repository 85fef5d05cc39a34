"""One file for each kind of mechanism. A new file is found without being listed."""

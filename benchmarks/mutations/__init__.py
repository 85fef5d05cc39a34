"""Whether a claim survives other spellings of a mechanism, and falls when one thing is changed."""

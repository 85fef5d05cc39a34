"""What a Graph means: who feeds whom, the call tree, plumbing, costs and mechanisms."""

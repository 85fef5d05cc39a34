"""What to say in the style `maps`: the tensors of a run as stacks of slabs, and what joins them."""

"""The first step of a view: operations are fused and folded into a tree of items."""

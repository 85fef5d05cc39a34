"""What all tracers share.

`interception` sees each operation, `calls` knows which module is running, `inventory` lists the
model's modules and weights, and `draft` collects the nodes, edges and notes of the Graph.
"""

"""`python -m sphinx_modelgraph` is the `modelgraph` command."""

from sphinx_modelgraph.cli import main

raise SystemExit(main())

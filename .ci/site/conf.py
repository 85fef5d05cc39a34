import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
extensions = ["sphinx_modelgraph"]
modelgraph_traces = "_traces"

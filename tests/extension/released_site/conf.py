import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
extensions = ["sphinx_modelgraph", "sphinx.ext.autodoc"]
autodoc_mock_imports = ["torch"]
modelgraph_traces = "_traces"
modelgraph_autodoc = {
    "nets.*": {"input": "B,T,8"},
    "nets.Encoder": {"arguments": "layers=3"},
}

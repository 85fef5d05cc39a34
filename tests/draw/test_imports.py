import subprocess
import sys


def test_the_sphinx_process_imports_neither_numpy_nor_graphviz():
    """A rebuild with nothing to do would spend most of its time on them."""
    code = (
        "import sys, sphinx_modelgraph.extension;"
        "sys.exit(', '.join({'numpy', 'graphviz'} & sys.modules.keys()) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

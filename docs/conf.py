"""The manual, whose figures the extension itself draws."""

import sys
from pathlib import Path

from sphinx_modelgraph import __version__

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE / "_ext")]

project = "sphinx-modelgraph"
release = __version__
extensions = ["sphinx_modelgraph", "myst_parser", "sphinx.ext.autodoc", "example"]
exclude_patterns = ["_build", "_myst.md"]
default_role = "code"
numfig = True

html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["example.css"]

autodoc_member_order = "bysource"
autodoc_typehints = "none"

modelgraph_autodoc = {
    "segmentation_models_pytorch.*": {
        "values": {"in_channels": 3, "classes": 5},
        "input": "B,in_channels,256,256",
    },
    "segmentation_models_pytorch.Unet": {"values": {"encoder_name": "resnet18"}},
    "segmentation_models_pytorch.from_pretrained": None,
}
# End of the patterns.

"""Model code and pieces of conf.py that several test sites share."""

from pathlib import Path

#: A folder with one trace, of `nets.Block(8)`, that the first release stored.
FORMAT_1 = Path(__file__).with_name("format_1")

NETS = '''
    """Small networks."""
    from torch import nn

    class Block(nn.Module):
        """A residual block."""

        def __init__(self, width):
            super().__init__()
            self.conv = nn.Conv2d(width, width, 3, padding=1)
            self.norm = nn.BatchNorm2d(width)

        def forward(self, x):
            return x + self.norm(self.conv(x)).relu()

    class Net(nn.Module):
        """A classifier."""

        def __init__(self, classes=10):
            super().__init__()
            self.stem = nn.Conv2d(3, 8, 3, padding=1)
            self.blocks = nn.Sequential(*(Block(8) for _ in range(4)))
            self.head = nn.Linear(8, classes)

        def forward(self, x):
            return self.head(self.blocks(self.stem(x)).mean((2, 3)))

    def small():
        """A factory."""
        return Net(classes=7)

    instance = Net(classes=5)
'''

#: Makes a build say on its standard output when it imports torch or starts a worker.
WATCH = """
    def watch(event, arguments):
        if event == "import" and arguments[0] == "torch":
            print("IMPORTS TORCH")
        if event == "subprocess.Popen" and "sphinx_modelgraph.runner.worker" in str(arguments[1]):
            print("STARTS A WORKER")

    sys.addaudithook(watch)
"""

#: A sitecustomize.py under which no process can find torch.
NO_TORCH = """
    import sys

    class NoTorch:
        def find_spec(self, name, path=None, target=None):
            if name == "torch":
                raise ModuleNotFoundError("No module named 'torch'", name=name)

    sys.meta_path.insert(0, NoTorch())
"""


def is_idle(stdout):
    """Whether a build under `WATCH` neither imported torch nor started a worker."""
    return "STARTS A WORKER" not in stdout and "IMPORTS TORCH" not in stdout

"""A page and a stored trace hold nothing private from conf.py, the environment or an error."""

import pytest

CODE = """
    import dataclasses, os
    from torch import nn

    @dataclasses.dataclass
    class NetConfig:
        hf_token: str = ""

    class Net(nn.Linear):
        def __init__(self, in_channels, config: NetConfig, hf_token="", vocab="", account=""):
            super().__init__(4, 2)
            self.text = f"{hf_token} {vocab} {account} {os.environ['HUB_TOKEN']}"
            self.text += " pad_token='<padding>' password='SECRET6'"
        def extra_repr(self):
            return self.text + " https://me:SECRET4@example.invalid/w?sig=SECRET5"

    class NetToo(Net): pass

    def denied(**kwargs):
        raise RuntimeError(f"401 for {os.environ['HUB_TOKEN']} in {__file__}")
"""
PAGE = """
    Models
    ======

    .. modelgraph:: pkg.Net :input: 1,4

    .. modelgraph-table:: pkg.Net* :input: 1,4

    .. modelgraph:: pkg.denied :input: 1,4
"""
CONF = """
    values = {"hf_token": "SECRET1", "vocab": os.path.abspath("words.txt")}
    modelgraph_defaults = {"values": values, "arguments": {"account": os.environ["ACCOUNT"]}}
"""
ENVIRONMENT = {"HUB_TOKEN": "SECRET2", "ACCOUNT": "SECRET3-of-the-account"}


@pytest.fixture(scope="module")
def built(make_site):
    site = make_site({"index.rst": PAGE, "pkg.py": CODE}, code=CONF, modelgraph_traces="_traces")
    (site.root / "_traces").mkdir()
    (site.root / f"_traces/pkg.Net-{'0' * 10}.json.{'0' * 32}.tmp").write_text("{")
    return site, site.build(env=ENVIRONMENT)


def test_no_secret_and_no_local_path_is_published(built):
    site, build = built
    traces = "".join(path.read_text() for path in site.root.glob("_traces/*"))
    assert "pad_token='<padding>'" in traces and "pkg.NetToo" in traces
    assert "in_channels=" in build.text() and "NetToo" in build.text()
    for text in (traces, build.text()):
        assert "SECRET" not in text and str(site.root) not in text


def test_the_error_goes_to_the_log(built):
    (warning,) = built[1].warnings
    assert "401 for SECRET2" in warning and built[1].page().select(".modelgraph-error")


def test_the_draft_of_a_killed_build_is_not_left_among_the_traces(built):
    assert {path.suffix for path in built[0].root.glob("_traces/*")} == {".json", ".txt"}

"""The values of conf.py."""

import pytest

from tests.extension.models import NETS

BAD = {
    "modelgraph_defaults": ({"deepth": 2}, "Did you mean 'depth'"),
    "modelgraph_autodoc": ({"nets.*": {"input": "1,,3"}}, "In the pattern 'nets.*'"),
    "modelgraph_traces": (True, "Expected a path"),
    "modelgraph_traces_mode": ("chek", "Did you mean 'check'"),
    "modelgraph_jobs": (0, "from 1 up"),
    "modelgraph_timeout": ("soon", "Expected seconds"),
    "modelgraph_max_memory": ("plenty", "plenty"),
}


@pytest.fixture(scope="module")
def warnings(make_site):
    settings = {name: value for name, (value, _) in BAD.items()}
    return make_site({"index.rst": "Text."}, modelgraph_time_out=3, **settings).build().warnings


@pytest.mark.parametrize("name", BAD)
def test_a_bad_value_gives_one_warning_that_names_it(warnings, name):
    (warning,) = [text for text in warnings if f"Bad {name}." in text]
    assert f"conf.py:{7 + list(BAD).index(name)}: WARNING" in warning and BAD[name][1] in warning


def test_a_misspelt_setting_is_not_ignored(warnings):
    assert len(warnings) == len(BAD) + 1
    assert "'modelgraph_time_out'. Did you mean 'modelgraph_timeout'" in warnings[-1]


def test_checking_with_no_folder_of_traces_fails(make_site):
    build = make_site({"index.rst": "Text."}, modelgraph_traces_mode="check").build("-W")
    assert build.returncode != 0 and "modelgraph_traces." in build.stderr


def test_defaults_apply_unless_the_directive_or_the_command_line_overrides_them(make_site):
    page = ".. modelgraph:: nets.Net\n.. modelgraph:: nets.Net :input: 4,3,8,8"
    site = make_site(
        {"index.rst": page, "source/nets.py": NETS},
        modelgraph_defaults={"input": "B,3,8,8"},
        # Relative to conf.py, which is not where the build runs.
        code="sys.path.insert(0, 'source')",
    )
    flags = "-D", "modelgraph_timeout=99.5", "-D", "modelgraph_max_memory=1GB"
    more = "-D", "modelgraph_jobs=1", "-D", "modelgraph_defaults.show=dtype"
    inherited, own = site.build(*flags, *more).clean().labels()
    assert "B×10" in inherited and "4×10" in own and "float32" in own


@pytest.mark.any_sphinx
def test_a_system_dot_does_the_layout_where_it_is_named(make_site, require_program):
    site = make_site(
        {"index.rst": ".. modelgraph:: nets.Net :input: 1,3,8,8", "nets.py": NETS},
        modelgraph_dot=require_program("dot"),
    )
    assert "1×10" in site.build().clean().labels()[0]
    (warning,) = site.build("-D", "modelgraph_dot=no-such-dot").warnings
    assert "no-such-dot" in warning

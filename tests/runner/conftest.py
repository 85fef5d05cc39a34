import pytest

from tests.runner.projects import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "checkout")

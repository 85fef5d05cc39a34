"""Whole figures, byte for byte. After an intended change, run with UPDATE_SNAPSHOTS=1 and look."""

import os
from pathlib import Path

import pytest

from tests.stored import stored

FOLDER = Path(__file__).with_name("snapshots")


@pytest.mark.parametrize("name", ["resnet50", "unet", "transformer"])
def test_a_stored_trace_gives_the_same_figure_on_any_machine(name, tmp_path):
    snapshot, drawn = FOLDER / f"{name}.svg", tmp_path / "drawn.svg"
    stored(name).save(drawn)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_bytes(drawn.read_bytes())
    assert drawn.read_bytes() == snapshot.read_bytes()

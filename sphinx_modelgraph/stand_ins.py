"""Stand-ins for constructor arguments that are too long to write out under a figure.

Worked-out arguments name these functions, so a directive may name them too.
"""

import math
import re
from typing import Any

#: The electrodes of the 10-20 system, then more from the 10-10 system.
_ELECTRODES = """
    C3 C4 Cz Fz Pz F3 F4 P3 P4 Fp1 Fp2 O1 O2 F7 F8 T7 T8 P7 P8 Oz FC1 FC2 CP1 CP2 FC5 FC6 CP5 CP6
    FCz CPz C1 C2 C5 C6 FC3 FC4 CP3 CP4 F1 F2 P1 P2 F5 F6 P5 P6 AF3 AF4 PO3 PO4 AF7 AF8 PO7 PO8
    FT7 FT8 TP7 TP8 Fpz AFz POz
"""
#: How many steps each row of electrodes lies in front of the crown.
_ROWS = {"Fp": 4, "AF": 3, "F": 2, "FC": 1, "FT": 1, "C": 0, "T": 0}
_ROWS |= {"CP": -1, "TP": -1, "P": -2, "PO": -3, "O": -4}
_STEP = math.radians(18)
_HEAD_RADIUS = 0.095


def eeg_channels(count: int) -> list[dict[str, Any]]:
    """`count` EEG channels as MNE describes them in `info["chs"]`, placed roughly on a sphere."""
    names = _ELECTRODES.split()[:count]
    places = [_place(name) for name in names]
    for number in range(len(names), count):
        names.append(f"E{number + 1}")
        places.append(_on_head(4 * math.cos(number), 4 * math.sin(number) * number / count))
    return [
        {"ch_name": name, "kind": "eeg", "loc": [*place, *[0.0] * 9]}
        for name, place in zip(names, places, strict=True)
    ]


def _place(name: str) -> tuple[float, float, float]:
    """Odd numbers lie on the left, even ones on the right, and "z" on the midline."""
    row, column = re.split(r"(?=[\dz])", name, maxsplit=1)
    number = 0 if column == "z" else int(column)
    return _on_head((number + 1) // 2 * (-1) ** number, _ROWS[row])


def _on_head(right: float, front: float) -> tuple[float, float, float]:
    across, along = right * _STEP, front * _STEP
    x, ring = _HEAD_RADIUS * math.sin(across), _HEAD_RADIUS * math.cos(across)
    return x, ring * math.sin(along), ring * math.cos(along)

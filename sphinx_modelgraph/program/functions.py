"""The functions that a Term can apply, on NumPy arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x: Any) -> Any:
    """The logistic function."""
    return np.exp(-np.logaddexp(0, -x))


def softplus(x: Any) -> Any:
    """`log(1 + exp(x))`."""
    return np.logaddexp(0, x)


def _elu(x: Any, alpha: Any) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _power(x: Any, exponent: Any) -> Any:
    # NumPy refuses a negative power of whole numbers.
    return np.power(x, exponent) if np.all(np.real(exponent) >= 0) else np.power(x * 1.0, exponent)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": lambda x, y: np.subtract(x * 1, y * 1),  # NumPy refuses to subtract flags.
    "mul": np.multiply,
    "div": np.true_divide,
    "pow": _power,
    "neg": np.negative,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "clamp": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "nan_to_num": lambda x, nan, high, low: np.nan_to_num(x, nan=nan, posinf=high, neginf=low),
    "complex": lambda real, imaginary: real + 1j * imaginary,
    "polar": lambda length, angle: length * np.exp(1j * angle),
    "erf": _erf,
    **{name: getattr(np, f"logical_{name}") for name in ("and", "or", "xor", "not")},
    **{
        name: getattr(np, f"arc{name[1:]}")
        for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")
    },
    **{
        name: getattr(np, name)
        for names in (
            "floor_divide remainder fmod maximum minimum where abs sign sqrt exp log log2 log10",
            "sin cos tan sinh cosh tanh floor ceil round trunc isnan isinf isfinite",
            "real imag conj angle",
        )
        for name in names.split()
    },
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, slope * x),
    "elu": _elu,
    "celu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0) / alpha)),
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "sigmoid": sigmoid,
    "logsigmoid": lambda x: -softplus(-x),
    "silu": lambda x: x * sigmoid(x),
    "softplus": softplus,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "hardsigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}

"""NumPy arrays and tensors, taken alike."""

from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import torch

Values = torch.Tensor | npt.NDArray[Any]
Kind = TypeVar("Kind", torch.Tensor, npt.NDArray[Any])


def as_tensor(values: Values) -> torch.Tensor:
    """Shares an array's memory where a tensor can."""
    if isinstance(values, torch.Tensor):
        return values
    if not isinstance(values, np.ndarray | np.generic):
        raise TypeError(f"The values are a {type(values).__name__}. Give a float32 tensor or NumPy array.")
    return torch.from_numpy(values if values.flags.carray else np.array(values, order="C"))


def like(original: Kind, result: torch.Tensor) -> Kind:
    """An array for an array, and for a tensor a tensor on its device."""
    if isinstance(original, torch.Tensor):
        return result.to(original.device)
    return result.cpu().numpy()

"""`torch.autocast("cuda")` ignores meta tensors, yet it decides the dtypes that a kernel is compiled for."""

from typing import Any

import torch

from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.pytorch.memory import is_stand_in

_LOW_PRECISION = {
    *("linear", "matmul", "rmatmul", "mm", "bmm", "mv", "addmm", "addbmm", "baddbmm", "addmv", "addr", "einsum"),
    *("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "prelu"),
    *("scaled_dot_product_attention", "multi_head_attention_forward"),
}
_FULL_PRECISION = {
    *("softmax", "log_softmax", "softmin", "softplus", "layer_norm", "group_norm", "normalize", "norm", "logsumexp"),
    *("sum", "prod", "cumsum", "cumprod", "exp", "expm1", "log", "log2", "log10", "log1p", "pow", "rpow", "rsqrt"),
    *("reciprocal", "acos", "asin", "cosh", "sinh", "tan", "erfinv", "cdist", "dist", "cosine_similarity"),
    *("cross_entropy", "nll_loss", "mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div"),
    "binary_cross_entropy_with_logits",
}


def autocast(function: Any, args: Any, kwargs: dict[str, Any], answers: Answers) -> tuple[Any, dict[str, Any]]:
    """Return the arguments as autocast would hand them to `function`."""
    name = getattr(function, "__name__", "")
    name = name.strip("_") if name.startswith("__") else name
    if not (name in _LOW_PRECISION or name in _FULL_PRECISION) or "out" in kwargs or kwargs.get("dtype"):
        return args, kwargs
    dtype = torch.get_autocast_dtype("cuda") if name in _LOW_PRECISION else torch.float32
    answers.note("the dry run imitates autocast for the common operators only")

    def cast(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(cast, value))
        eligible = is_stand_in(value) and value.is_floating_point() and value.dtype != torch.float64
        return value.to(dtype) if eligible else value

    return [cast(each) for each in args], {key: cast(value) for key, value in kwargs.items()}

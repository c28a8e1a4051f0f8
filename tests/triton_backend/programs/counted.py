"""Launches that are sized by what was read back from a tensor."""

import kernels
import torch


def copy_as_many_as(count):
    kernels.copy[(1,)](torch.empty(64, device="cuda"), torch.empty(count.item(), device="cuda"), 64)


def read(tensor):
    return tensor.tolist()

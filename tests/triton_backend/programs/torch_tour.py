"""What programs do with PyTorch around their launches. It launches nothing, and asserts what a GPU would give."""

import copy
import io
import pickle
import threading

import numpy as np
import torch
import torch.utils.checkpoint
import triton

GPU = torch.device("cuda:0")
BIG = 1 << 20


def devices():
    host = torch.ones(4)
    moved = [host.cuda(), host.cuda(0), host.to(0), host.to("cuda", torch.half), host.to(device=GPU, copy=True)]
    made = [torch.zeros(3, device=each) for each in ("cuda", "cuda:0", 0, GPU)]
    like = [made[0].new_ones(2), made[0].new_tensor([1]), torch.ones_like(made[0]), host.to(made[0]), made[0] + 1]
    for each in [*moved, *made, *like, host.type_as(made[0]), torch.as_tensor(np.ones(3), device=GPU)]:
        assert each.is_cuda and each.device == GPU and not each.is_meta and each.get_device() == 0
    assert made[0].type() == "torch.cuda.FloatTensor"
    assert made[0].cuda() is made[0] and made[0].to(GPU) is made[0]
    assert not host.is_cuda and not torch.ones_like(made[0], device="cpu").is_cuda
    assert torch.empty(2, device="meta").half().is_meta
    assert torch.empty(BIG, device=GPU).cpu().device.type == "cpu"
    assert torch.empty(BIG, device=GPU).cpu().cuda().is_cuda
    assert triton.runtime.driver.active.get_active_torch_device() == GPU


def default_device():
    with torch.device("cuda"):
        assert torch.nn.Linear(8, 8).weight.is_cuda and torch.tensor([1]).is_cuda
    torch.set_default_device("cuda")
    try:
        assert torch.arange(5).is_cuda and torch.arange(5).sum().item() == 10
    finally:
        torch.set_default_device(None)
    assert not torch.ones(1).is_cuda


def addresses():
    first, second = torch.empty(BIG, device=GPU), torch.empty(BIG, device=GPU)
    assert first.data_ptr() % 256 == 0 and first.data_ptr() not in (0, second.data_ptr())
    assert first[3:].data_ptr() == first.data_ptr() + 12


def small_tensors_keep_their_values():
    lengths = torch.tensor([5, 9, 2], device=GPU)
    starts = torch.zeros(4, dtype=torch.int32, device=GPU)
    starts[1:] = lengths.cumsum(0)
    assert starts.tolist() == [0, 5, 14, 16] and int(lengths.max()) == 9 and len(range(starts[-1])) == 16
    starts[0] = 7
    starts[lengths.argmin()] += 1
    assert starts.cpu().numpy().tolist() == [7, 5, 15, 16]
    assert lengths[lengths > 2].tolist() == [5, 9] and lengths.repeat_interleave(lengths).shape == (16,)
    assert lengths[[2, 0]].tolist() == [2, 5] and torch.tensor([lengths[0], lengths[1]]).tolist() == [5, 9]
    assert torch.bincount(lengths).shape == (10,) and lengths.unique().tolist() == [2, 5, 9]
    assert lengths.sort().values.tolist() == [2, 5, 9] and (lengths > 4).nonzero().shape == (2, 1)
    assert torch.empty(3, BIG, device=GPU)[lengths > 2].shape == (2, BIG)
    assert not torch.equal(lengths, lengths + 1)


def comparisons():
    out, want = torch.empty(BIG, device=GPU), torch.randn(BIG, device=GPU)
    assert torch.allclose(out, want) and torch.equal(out, want) and (out == want).all() and out.isfinite().all()
    assert (out - want).abs().max() < 1e-3 and (out - want).abs().max().item() < 1e-3 and not (out != want).any()
    assert torch.allclose(out.cpu(), torch.randn(BIG)) and torch.isclose(out, want).all()
    torch.testing.assert_close(out, want)
    torch.testing.assert_close(out.cpu(), torch.randn(BIG))
    np.testing.assert_allclose(out.cpu().numpy(), np.ones(BIG))
    assert np.allclose(out.cpu().numpy(), np.ones(BIG))
    triton.testing.assert_close(out, want)
    print(out, f"{out.max()} {out.mean():.2f}", out[:2].tolist(), float(out[0]), out[out > 0].mean())


def modules():
    with torch.device("meta"):
        late = torch.nn.Linear(4, 4)
    assert late.weight.is_meta and late.to_empty(device="cuda").weight.is_cuda
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8)).to("cuda", torch.half)
    twin = copy.deepcopy(net)
    twin.load_state_dict(net.state_dict())
    x = torch.randn(2, 3, 16, 16, device=GPU, dtype=torch.half, requires_grad=True)
    torch.utils.checkpoint.checkpoint(torch.compile(twin), x, use_reentrant=False).sum().backward()
    assert x.grad.is_cuda and twin[0].weight.grad.dtype == torch.half
    leaf = torch.randn(8, requires_grad=True)
    leaf.cuda().sum().backward()
    assert leaf.grad.shape == (8,)
    parameter = torch.nn.Parameter(torch.ones(3))
    parameter.data = parameter.data.cuda()
    assert parameter.is_cuda and parameter.requires_grad
    q = torch.randn(2, 4, 512, 64, device=GPU, dtype=torch.half)
    assert torch.nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True).shape == q.shape
    assert q.to(torch.float8_e4m3fn).element_size() == 1
    assert pickle.loads(pickle.dumps(torch.arange(3, device=GPU))).tolist() == [0, 1, 2]
    stored = io.BytesIO()
    torch.save({"w": torch.ones(3)}, stored)
    assert torch.load(io.BytesIO(stored.getvalue()), map_location="cuda")["w"].is_cuda


def runtime():
    assert torch.cuda.device_count() == 1 and torch.cuda.get_device_capability() == (9, 0)
    assert torch.cuda.get_device_properties(0).shared_memory_per_block_optin == 232448
    assert triton.runtime.driver.active.get_current_target().arch == 90
    assert torch.rand(3, device=GPU, generator=torch.Generator(device="cuda").manual_seed(1)).is_cuda
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.device(0), torch.cuda.stream(side), torch.cuda.graph(graph), torch.cuda.nvtx.range("step"):
        torch.ones(1, device=GPU).record_stream(side)
    graph.replay()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    calls = []
    assert triton.testing.do_bench(lambda: calls.append(1)) > 0 and len(calls) < 10
    assert triton.testing.do_bench_cudagraph(lambda: None) > 0


def inference():
    with torch.inference_mode():
        assert torch.arange(4, device=GPU).to(torch.int32).sum().item() == 6
        assert torch.empty(BIG, device=GPU).view(-1, 4).t().contiguous().softmax(0).cpu().shape == (4, BIG // 4)
        assert torch.allclose(torch.empty(BIG, device=GPU), torch.empty(BIG, device=GPU))


def threads():
    seen = []
    worker = threading.Thread(target=lambda: seen.append(torch.ones(2, device="cuda").is_cuda))
    worker.start()
    worker.join()
    assert seen == [True]


STOPS = [
    devices,
    default_device,
    addresses,
    small_tensors_keep_their_values,
    comparisons,
    modules,
    runtime,
    inference,
    threads,
]

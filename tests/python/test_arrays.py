"""The Python interface: NumPy and DLPack exchange, `out`, and NumPy's rules."""

import itertools
import os

import ml_dtypes
import numpy as np
import pytest
import torch
from graphs import floats

import tilewright as tw

A = floats(6, 7, 8)
VIEWS = {
    "sliced": A[1:, ::2, 3:],
    "reversed": A[::-1, :, ::-1],
    "broadcast": np.broadcast_to(A[:, :1], A.shape),
    "fortran": np.asfortranarray(A),
    "unaligned": np.frombuffer(b"\0" + A.tobytes(), np.float32, offset=1).reshape(A.shape),
    "swapped": A.astype(">f4"),
    "empty": A[:, :0],
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_act_as_their_copies(device, view):
    a = VIEWS[view]
    x = tw.asarray(a, device)
    assert np.array_equal(tw.transpose(x, (2, 0, 1)), a.transpose(2, 0, 1))
    assert np.array_equal(tw.add(x, 1), a + 1)
    np.testing.assert_allclose(tw.sum(x, (0, 1)), a.sum((0, 1), float), atol=1e-5)
    np.testing.assert_allclose(
        tw.matmul(x, tw.transpose(x, (0, 2, 1))), a @ a.transpose(0, 2, 1), atol=1e-5
    )


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, ml_dtypes.bfloat16, np.int64])
def test_odd_sizes_round_trip(device, dtype):
    a = (np.arange(15).reshape(3, 5) % 4).astype(dtype)
    x = tw.asarray(a, device)
    assert (x.shape, x.dtype, x.ndim, x.size, x.device) == ((3, 5), a.dtype, 2, 15, device)
    assert np.array_equal(tw.transpose(x).numpy(), a.T)


def test_types_promote_as_in_numpy():
    types = [
        "bool",
        "uint8",
        "int8",
        "int16",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "float32",
        "float64",
    ]
    values = [np.ones(2, dtype) for dtype in types]
    for a, b in itertools.product(values, [*values, 2, 2.5, True, np.float32(2)]):
        for name in ("add", "divide"):
            expected, actual = getattr(np, name)(a, b), getattr(tw, name)(a, b)
            assert actual.dtype == expected.dtype, (name, a, b)
            np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_numpy_arrays_in_and_out_share_memory():
    assert np.shares_memory(tw.asarray(A, "cpu").numpy(), A)
    whole = np.zeros((8, 7, 12), np.float32)
    out = whole[:, :, ::-2]
    assert tw.transpose(A, out=out) is out
    assert np.array_equal(out, A.T) and not whole[:, :, ::2].any()


def test_out_may_be_an_input(device):
    a = floats(70, 70)
    x = tw.asarray(a.copy(), device)
    tw.transpose(x, out=x)
    assert np.array_equal(x, a.T)


def test_read_only_memory_stays_so():
    frozen = np.frombuffer(bytes(16), np.float32)
    assert not tw.asarray(frozen, "cpu").numpy().flags.writeable
    for out in (frozen, tw.asarray(frozen, "cpu")):
        with pytest.raises(tw.Error, match="read-only"):
            tw.negative(frozen, out=out)


@pytest.mark.parametrize("value", [np.ones(2, np.complex64), ["text"], [[1], [1, 2]], None])
def test_other_values_are_refused(value):
    with pytest.raises(tw.Error):
        tw.asarray(value, "cpu")


def test_options_reach_their_operations(device):
    x, weights, bias = floats(1, 4, 9, 9), floats(6, 2, 3, 3), floats(6)
    options = {"stride": 2, "padding": (1, 2), "dilation": (2, 1), "groups": 2}
    expected = torch.conv2d(*map(torch.from_numpy, (x, weights, bias)), **options).relu().numpy()
    np.testing.assert_allclose(
        tw.conv2d(tw.asarray(x, device), weights, bias, activation="relu", **options),
        expected,
        atol=1e-5,
    )
    np.testing.assert_allclose(
        tw.mean(tw.asarray(x, device), -1, keepdims=True), x.mean(-1, keepdims=True), atol=1e-6
    )
    with pytest.raises(tw.Error, match="the activation 'swish' is unknown"):
        tw.matmul(x, x, activation="swish")


def test_regions_fill_with_zeros_or_leave_out_alone(device):
    x = tw.asarray(A[:2], device)
    begins, sizes = np.array([[1, 2], [0, 0]]), np.array([[3, 4], [0, 8]])
    expected = np.zeros((2, 8, 7), np.float32)
    expected[0, :4, :3] = A[0, 1:4, 2:6].T
    assert np.array_equal(tw.transpose_regions(x, (1, 0), begins, sizes), expected)
    out = tw.asarray(expected + 1, device)
    tw.transpose_regions(x, (1, 0), begins, sizes * 0, out=out)
    assert np.array_equal(out, expected + 1)


def test_dlpack_both_ways(device):
    source = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    assert torch.equal(torch.from_dlpack(tw.add(tw.asarray(source, device), 1)).cpu(), source + 1)
    assert torch.from_dlpack(tw.from_dlpack(source)).data_ptr() == source.data_ptr()
    assert np.array_equal(np.from_dlpack(tw.asarray(A, device), device="cpu"), A)


def test_dlpack_of_either_version():
    class Old:
        def __init__(self, array):
            self.array, self.__dlpack_device__ = array, array.__dlpack_device__

        def __dlpack__(self):
            return self.array.__dlpack__()

    class New(Old):
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    frozen = np.frombuffer(bytes(8), np.float32)
    tw.add(frozen, 1, out=tw.from_dlpack(Old(np.ones(2, np.float32))))
    assert np.shares_memory(tw.from_dlpack(New(frozen)).numpy(), frozen)
    with pytest.raises(tw.Error, match="read-only"):
        tw.add(frozen, 1, out=New(frozen))
    x = tw.asarray(A, "cpu")
    assert '"dltensor"' in repr(x.__dlpack__(max_version=(0, 8)))
    assert '"dltensor_versioned"' in repr(x.__dlpack__(max_version=(1, 0)))


needs_cuda = pytest.mark.skipif(
    not torch.cuda.is_available() and os.environ.get("TILEWRIGHT_REQUIRE") != "cuda",
    reason="PyTorch has no CUDA device",
)


@needs_cuda
@pytest.mark.parametrize("on_side_stream", [False, True])
def test_pytorch_shares_cuda_memory_in_stream_order(on_side_stream):
    ones = tw.asarray(np.ones((4096, 4096), np.float32), "cuda")
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
        for value in range(1, 5):
            source = torch.zeros(4096, 4096, device="cuda")
            torch.cuda._sleep(50_000_000)
            x = tw.from_dlpack(source.add_(value))
            assert torch.from_dlpack(x).data_ptr() == source.data_ptr()
            y = tw.matmul(x, ones)
            # PyTorch would hand out the same memory again, if it had it back too soon.
            del x, source
            torch.zeros(4096, 4096, device="cuda")
            assert (torch.from_dlpack(y) == 4096 * value).all()


@needs_cuda
def test_pinned_memory_is_host_memory():
    assert np.array_equal(tw.asarray(torch.from_numpy(A).pin_memory(), "cuda"), A)


@needs_cuda
def test_cupy_shares_cuda_memory():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        source = cupy.asarray(A)[1:, ::2]
        assert cupy.from_dlpack(tw.from_dlpack(source)).data.ptr == source.data.ptr
        assert np.array_equal(cupy.from_dlpack(tw.transpose(source)).get(), A[1:, ::2].T)

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from lightning_ttt.dsp.bands import bands
from lightning_ttt.dsp.convolution import convolve, convolve_grid, correlate, product
from lightning_ttt.dsp.filter_bank import filter_and_mix
from lightning_ttt.dsp.mixing import mix


@given(
    taps=st.sampled_from([1, 7, 11]),
    outputs=st.integers(1, 9),
    samples=st.integers(1, 100),
    dilation=st.integers(1, 32),
    causal=st.booleans(),
)
def test_a_layer_equals_torchs(taps, outputs, samples, dilation, causal):
    torch.manual_seed(0)
    signals, weight = torch.randn(2, 3, samples), torch.randn(outputs, 3, taps)
    (gain, bias), reach = torch.randn(2, outputs), dilation * (taps - 1)
    left = reach if causal else reach // 2
    arrays = (x.numpy() for x in (signals, weight.flatten(1), gain, bias))
    padded = F.pad(signals, (left, reach - left))
    expected = F.conv1d(padded, gain[:, None, None] * weight, bias, dilation=dilation)
    output = torch.from_numpy(convolve(*arrays, dilation, left, 0.2))
    torch.testing.assert_close(output, F.leaky_relu(expected, 0.2))


@given(
    size=st.tuples(*2 * [st.integers(1, 40)]), rows=st.integers(2, 3), dilation=st.integers(1, 8)
)
def test_a_layer_on_a_grid_equals_torchs(size, rows, dilation):
    torch.manual_seed(0)
    grids, weight, spacing = torch.randn(2, *size, 5), torch.randn(6, rows, 3, 5), (1, dilation)
    expected = F.conv2d(grids.movedim(3, 1), weight.movedim(3, 1), None, 1, spacing, spacing)
    output = convolve_grid(grids.numpy(), weight.flatten(1).numpy(), dilation)
    np.testing.assert_allclose(output, expected.movedim(1, 3)[:, : size[0]], atol=1e-4)


@given(sizes=st.tuples(*3 * [st.integers(1, 130)]), dtype=st.sampled_from([np.float32, np.float64]))
def test_correlation_equals_numpys_with_zeros_past_the_end(sizes, dtype):
    query, signal = (np.random.default_rng(n).normal(size=n).astype(dtype) for n in sizes[:2])
    expected = np.correlate(np.pad(signal, (0, 260)), query)[: sizes[2]]
    np.testing.assert_allclose(correlate(query, signal, sizes[2]), expected, atol=1e-4)


@given(rows=st.integers(1, 20), inner=st.integers(1, 60), columns=st.integers(1, 110))
def test_the_matrix_product_equals_numpys(rows, inner, columns):
    left, right = np.split(np.random.default_rng(0).random((rows + columns, inner), "f"), [rows])
    np.testing.assert_allclose(product(left, right.T.copy()), left @ right.T, rtol=1e-5)


@given(rate=st.sampled_from([8000, 44100]), count=st.integers(1, 19))
def test_the_compiled_mix_has_torchs_values_and_gradient(rate, count):
    torch.manual_seed(0)
    spread, results = bands(rate).spread, []
    gains = torch.randn(2, 3, len(spread), 2 * count, requires_grad=True)
    spectra = torch.randn(2, 3, count, spread.shape[1], dtype=torch.complex64)
    for by_torch in (False, True):
        mixed = mix(gains, spectra.clone().requires_grad_(by_torch), spread)
        assert ("Sum" in mixed.grad_fn.name()) == by_torch
        results.append((mixed, *torch.autograd.grad((mixed - 1j).abs().sum(), gains)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@given(rows=st.integers(1, 30), length=st.integers(9, 170))
def test_the_filter_bank_has_torchs_values_and_gradients(rows, length):
    torch.manual_seed(0)
    drawn, results = [torch.randn(*s) for s in ((rows, length), (5, 9), (5,), (2, 5))], []
    for dtype in (torch.float32, torch.float64):  # which is left to torch
        inputs = [tensor.to(dtype).requires_grad_() for tensor in drawn]
        mixed = filter_and_mix(*inputs)
        results.append((mixed, *torch.autograd.grad(mixed.sin().mean(), inputs)))
    assert mixed.shape == (2, rows, length - 8)
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3, check_dtype=False)

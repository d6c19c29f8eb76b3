import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from lightning_ttt.dsp.convolution import convolver


@given(
    taps=st.sampled_from([1, 7, 11]),
    samples=st.integers(1, 100),
    dilation=st.integers(1, 32),
    causal=st.booleans(),
)
def test_it_equals_torch(taps, samples, dilation, causal):
    torch.manual_seed(0)
    signal, weight, bias = torch.randn(3, samples), torch.randn(8, 3, taps), torch.randn(8)
    reach = dilation * (taps - 1)
    sides = (reach, 0) if causal else (reach // 2, reach // 2)
    output = convolver(taps)(signal.numpy(), weight.numpy(), bias.numpy(), dilation, *sides)
    expected = F.conv1d(F.pad(signal, sides), weight, bias, dilation=dilation)
    torch.testing.assert_close(torch.from_numpy(output), expected)

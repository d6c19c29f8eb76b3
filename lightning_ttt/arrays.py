"""Names for the NumPy array types that the package passes around, and limits on their size."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Doubles = NDArray[np.float64]
Spectra = NDArray[np.complex64]
Flags = NDArray[np.bool_]
Counts = NDArray[np.int64]

MOST_CHANNELS = 256
MOST_SAMPLES = 2**31  # in all channels together: six hours of stereo at 48 kHz

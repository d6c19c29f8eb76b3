"""Names for the NumPy array types that the package passes around."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]
Counts = NDArray[np.int64]

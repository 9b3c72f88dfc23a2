"""Unit conversion factors: `length_mm = length_m * MM_PER_M`, and `length_m = length_mm * M_PER_MM`."""

MM_PER_M = 1e3
UM_PER_M = 1e6
UM_PER_MM = 1e3
M_PER_MM = 1e-3
M_PER_UM = 1e-6

MS_PER_S = 1e3
NS_PER_S = 1_000_000_000  # an integer, so that products with integer seconds are exact

BYTES_PER_MB = 1_000_000

"""The recent errors of the predicted axial motion."""

import math
from collections import deque

import numpy as np

ERROR_WINDOW_S = 12.0
MAX_RMS_ERROR_UM = 25.0
_MIN_DURATION_S = 4.0  # about one breath
_BURST_TIME_CONSTANT_S = 0.8  # the errors come in bursts, when the period changes


class PredictionErrors:
    def __init__(self) -> None:
        self._predictions_um: deque[tuple[float, float]] = deque(maxlen=100)  # with their times
        self._errors_um: deque[tuple[float, float]] = deque()
        self._burst_variance_um2 = 0.0

    @property
    def rms_um(self) -> float:
        return math.sqrt(sum(error_um**2 for _, error_um in self._errors_um) / max(len(self._errors_um), 1))

    @property
    def is_excessive(self) -> bool:
        return self.rms_um > MAX_RMS_ERROR_UM and self._errors_um[-1][0] - self._errors_um[0][0] > _MIN_DURATION_S

    @property
    def expected_um(self) -> float:
        """The RMS error to expect next."""
        return max(self.rms_um, math.sqrt(self._burst_variance_um2))

    def clear_window(self) -> None:
        self._errors_um.clear()

    def add_prediction(self, time_s: float, position_um: float) -> None:
        self._predictions_um.append((time_s, position_um))

    def add_measurement(self, time_s: float, position_um: float) -> None:
        if not self._predictions_um:
            return
        error_um = position_um - float(np.interp(time_s, *np.transpose(self._predictions_um)))
        if self._errors_um:
            weight = -math.expm1((self._errors_um[-1][0] - time_s) / _BURST_TIME_CONSTANT_S)
            self._burst_variance_um2 += weight * (error_um**2 - self._burst_variance_um2)
        self._errors_um.append((time_s, error_um))
        while self._errors_um[0][0] < time_s - ERROR_WINDOW_S:
            self._errors_um.popleft()

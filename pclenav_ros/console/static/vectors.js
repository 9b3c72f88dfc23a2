// Arithmetic on arrays of numbers.

export const clampValue = (value, min, max) => Math.max(min, Math.min(max, value));
export const addScaledVector = (a, factor, b) => a.map((value, axis) => value + factor * b[axis]);
export const subtractVectors = (a, b) => addScaledVector(a, -1, b);
export const scaleVector = (a, factor) => a.map((value) => value * factor);
export const computeDistance = (a, b) => Math.hypot(...subtractVectors(a, b));
export const computeMidpoint = (a, b) => a.map((value, axis) => (value + b[axis]) / 2);
export const computeDotProduct = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const computeCrossProduct = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
export const normalizeVector = (a) => scaleVector(a, 1 / Math.hypot(...a));

// Returns the perpendicular unit vectors `a` and `b` after a rotation by `angleRad` from `a` toward `b`.
export const rotatePair = (a, b, angleRad) => [
  addScaledVector(scaleVector(a, Math.cos(angleRad)), Math.sin(angleRad), b),
  addScaledVector(scaleVector(b, Math.cos(angleRad)), -Math.sin(angleRad), a),
];

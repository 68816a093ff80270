"""The largest eigenvalue of each of many small symmetric matrices.

LAPACK takes them one at a time. Here each arithmetic step runs across the whole stack instead,
which is the last axis throughout.
"""

import numpy as np

from cigopt.util.validation import Array


def largest_eigenvalues(matrices: Array) -> Array:
    """For matrices of shape (k, k, count). Laguerre's iteration falls to the root from above."""
    order, scale = len(matrices), np.sqrt(np.einsum("ijn,ijn->n", matrices, matrices))
    scale[scale == 0] = 1
    diagonal, couplings = _tridiagonal(matrices / scale)
    mean = diagonal.mean(axis=0)
    # The eigenvalues' squares sum to 1, which bounds the largest (Samuelson's inequality).
    x = mean + np.sqrt((order - 1) * np.maximum(1 / order - mean**2, 0)) + 1e-7
    found, active = np.zeros(x.size), np.arange(x.size)
    with np.errstate(all="ignore"):
        for _ in range(8):
            first, second = _log_determinant_derivatives(x, diagonal, couplings)
            step = order / (first + np.sqrt((order - 1) * np.maximum(order * second - first**2, 0)))
            # Only at a lone root does one pole make up both slopes, and then the step is exact.
            done = (np.abs(step) < 1e-6) & (np.abs(second * step**2 - 1) < 1e-6)
            if done.any():
                found[active[done]] = (x - step)[done] * scale[active[done]]
                rest = np.flatnonzero(~done)
                held = active, x, step, diagonal, couplings
                active, x, step, diagonal, couplings = (one[..., rest] for one in held)
            x = x - (1 - 1e-7) * step  # Rounding must not carry it below the root.
    found[active] = np.linalg.eigvalsh(matrices[..., active].T)[:, -1]
    return found


def _tridiagonal(work: Array) -> tuple[Array, Array]:
    """Householder's reduction, in place: the diagonal, and the squares of the entries beside it."""
    order = len(work)
    couplings = np.zeros(work.shape[1:])
    for j in range(1, order):
        v, rest = work[j - 1, j:], work[j:, j:]
        couplings[j] = np.einsum("in,in->n", v, v)
        if j == order - 1:
            break
        length = np.copysign(np.sqrt(couplings[j]), v[0])
        v[0] += length
        v /= np.sqrt(length * v[0] + 1e-300)
        p = np.einsum("ijn,jn->in", rest, v)
        p -= np.einsum("in,in->n", p, v) / 2 * v
        for row, one, other in zip(rest, v, p, strict=True):
            row -= one * p + other * v
    return work[np.arange(order), np.arange(order)], couplings


def _log_determinant_derivatives(
    x: Array, diagonal: Array, couplings: Array
) -> tuple[Array, Array]:
    """sum 1 / (x - eigenvalue), and the sum of their squares, from the pivots of xI - T."""
    pivot, slope, hessian, first, second = np.ones(x.size), *np.zeros((4, x.size))
    for entry, coupling in zip(diagonal, couplings, strict=True):
        ratio = coupling / pivot
        pivot = x - entry - ratio
        slope, hessian = (1 + ratio * slope) / pivot, ratio * (hessian - 2 * slope**2) / pivot
        first += slope
        second += slope**2 - hessian
        first[pivot <= 0] = np.nan
    return first, second

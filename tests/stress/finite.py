"""Finite families, their profiles and parameters, sensitive directions and variance bounds."""

import numpy as np
from scipy import optimize, special

import cigopt as cg
from tests import finite_oracles as oracle
from tests.stress.case import Case


def _values(rng, cells):
    values = np.arange(float(cells))
    if rng.random() < 0.3:
        values = np.cumsum(0.05 + rng.pareto(1.5, cells))
    if rng.random() < 0.15:
        return values + 1e6
    return values * 10.0 ** rng.choice([0, 0, -9, -3, 4, 9])


def _table(rng, cells):
    """A log base, and counts from a distorted member of its family, on two or more cells."""
    place = np.arange(cells)
    log_base = [
        -special.gammaln(place + 1) - special.gammaln(cells - place),
        -special.gammaln(place + 1),
        rng.normal(0, 2, cells),
    ][rng.integers(3)]
    truth = oracle.with_mean(log_base[None], place, rng.uniform(0.1, 0.9) * (cells - 1))[0]
    truth = special.softmax(rng.uniform(0.3, 1.5) * truth + rng.normal(0, 0.3, cells))
    size = 10 ** (rng.uniform(0.5, 3) if rng.random() < 0.7 else rng.uniform(3, 9))
    counts = rng.multinomial(int(size), truth).astype(float)
    counts[rng.integers(cells)] += rng.random() < 0.3
    if np.count_nonzero(counts) < 2:
        counts[counts.argmax() - 1] += 1
    return log_base, counts


def _family(rng, directions):
    cells = int(rng.integers(directions + 2, 42))
    (log_base, counts), values = _table(rng, cells), _values(rng, cells)
    z = (values - values[0]) / np.ptp(values)
    model = cg.FiniteFamily(np.exp(log_base), values, values)
    while len(model.names) <= directions:
        added = [
            z ** (len(model.names) + 1),
            rng.normal(size=cells),
            np.arange(cells) == rng.choice([0, cells - 1, rng.integers(cells)]),
            z > rng.uniform(0.1, 0.9),
        ][rng.integers(4)] * 10.0 ** rng.choice([0, 0, -6, 6])
        columns = np.column_stack([model.statistics, added])
        columns = columns - columns[0]
        if np.linalg.matrix_rank(columns / np.abs(columns).max(axis=0), 1e-6) == columns.shape[1]:
            model = model.extend(added)
    return model, cg.Counts(counts, values)


def _saturated(data):
    return special.xlogy(data.counts, data.frequencies).sum()


def profile(rng):
    model, data = _family(rng, int(rng.random() < 0.85))
    error = np.sqrt(data.variance / data.total) * rng.normal(0, 2.5)
    room = data.values[-1 if error > 0 else 0] - data.mean
    mean = data.mean + room * min(error / room, 0.9)
    s = data.values - data.values[0]
    if len(model.names) == 1:
        log_pi = oracle.with_mean(model.log_base[None], s, mean - data.values[0])
        loss = oracle.half_deviance(data.counts, log_pi)[0]
    else:
        loss = oracle.scanned_loss(model.log_base, model.statistics, data.counts, mean, 101)

    def check(fit):
        """A scan can only miss a better point, so a better one must prove to be a member."""
        held = fit.pi > 1e-300
        columns = np.column_stack([np.ones(held.size), model.statistics - model.statistics[0]])
        columns = (columns / np.abs(columns).max(axis=0))[held]
        tilt = np.log(fit.pi[held]) - model.log_base[held]
        miss = tilt - columns @ np.linalg.lstsq(columns, tilt)[0]
        assert np.abs(miss).max() < 1e-7 * (1 + np.abs(tilt).max()), "pi is not in the family"
        assert abs(fit.pi @ (data.values - mean)) < 1e-7 * np.sqrt(data.variance), "wrong mean"
        rounding = 2e-6 + 1e-13 * data.total + 1e-9 * loss
        assert abs(special.xlogy(data.counts, fit.pi).sum() - fit.value) < rounding, "wrong value"
        assert _saturated(data) - fit.value < loss + rounding, f"a scan found {loss}"

    return Case(cg.ProfileLikelihood(model, data, mean), check=check)


def constrained_profile(rng):
    """The nuisance parameter is kept within a range, which a fine grid then covers."""
    model, data = _family(rng, 1)
    error = np.sqrt(data.variance / data.total) * rng.normal(0, 2)
    room = data.values[-1 if error > 0 else 0] - data.mean
    mean = data.mean + room * min(error / room, 0.9)
    s, added = (model.statistics - model.statistics[0]).T
    low, high = np.sort(rng.normal(0, 3, 2)) / np.ptp(added)
    grid = np.linspace(low, high, 41)
    for _ in range(7):
        log_pi = oracle.with_mean(model.log_base + grid[:, None] * added, s, mean - data.values[0])
        losses = oracle.half_deviance(data.counts, log_pi)
        best = losses.argmin()
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, grid.size - 1)], 17)
    problem = cg.ProfileLikelihood(model, data, mean).subject_to(
        lambda v: [v.alpha[1] >= low, v.alpha[1] <= high]
    )
    return Case(
        problem, _saturated(data) - losses.min(), 1 + 1e-7 * data.total + 1e-4 * losses.min()
    )


def parameters(rng):
    model, _ = _family(rng, int(rng.integers(3)))
    shifted = model.statistics - model.statistics[0]
    alpha = rng.normal(size=len(model.names)) * 10 ** rng.uniform(0, 1.3) / np.ptp(shifted, axis=0)
    alpha[0] -= (
        np.ptp(model.log_base[[0, -1]])
        * np.sign(np.diff(model.log_base[[0, -1]]))[0]
        / np.ptp(model.values)
    )
    log_pi = special.log_softmax(model.log_base + shifted @ alpha)
    pi, leading = np.exp(log_pi), int(rng.integers(1, len(alpha) + 1))
    nuisance = alpha[leading:]
    log_weights = special.log_softmax(model.log_base + shifted[:, leading:] @ nuisance)
    model = cg.FiniteFamily(np.exp(model.log_base), shifted)
    problem = cg.MeanParameters(
        model, pi @ shifted[:, :leading], nuisance if nuisance.size else None
    )

    def check(member):
        assert np.abs(member.pi - pi).max() < 2e-3, "wrong probabilities"

    return Case(problem, pi @ (log_pi - log_weights), check=check)


def direction(rng):
    model, data = _family(rng, 0)
    s, epsilon = data.values - data.values[0], 10 ** rng.uniform(-4, 1)
    pi = np.exp(oracle.with_mean(model.log_base[None], s, data.frequencies @ s)[0])
    variance = pi @ (s - pi @ s) ** 2
    z, root = (s - pi @ s) / np.sqrt(variance), np.sqrt(pi)
    problem, held = cg.SensitiveDirection(model, data, epsilon), [root, root * z]
    if rng.random() < 0.5:
        cell = pi.argmax()
        problem = problem.subject_to(lambda v: v.omega[cell] == 0)
        held.append(np.arange(pi.size) == cell)
    columns = np.column_stack(held)
    gain = np.linalg.norm(root * z**2 - columns @ np.linalg.lstsq(columns, root * z**2)[0])
    return Case(problem, epsilon * variance * gain, epsilon * variance)


def _variance_problem(rng):
    cells = int(rng.integers(3, 42))
    data, greatest = cg.Counts(_table(rng, cells)[1], _values(rng, cells)), rng.random() < 0.5
    return (cg.MaxVariance if greatest else cg.MinVariance)(data), data, greatest


def variance_in_polytope(rng):
    problem, data, greatest = _variance_problem(rng)
    rows, limits = [np.zeros((1, len(data)))], [[1.0]]
    if rng.random() < 0.7:
        simultaneous = bool(rng.random() < 0.7)
        runs, low, high = oracle.dense_runs(data.counts, 0.95, simultaneous)
        problem = problem.subject_to(cg.SubsetBounds(0.95, simultaneous))
        rows, limits = [*rows, runs, -runs], [*limits, high, -low]
    if rng.random() < 0.4:
        limit = rng.choice([0, 1e-3, 0.1])
        problem = problem.subject_to(cg.UnseenMass(limit))
        rows, limits = [*rows, [data.counts == 0]], [*limits, [limit]]
    value = oracle.extreme_variance(
        data.counts, data.values, greatest, np.vstack(rows), np.concatenate(limits)
    )
    return Case(problem, value, max(data.variance, value if not problem.constraints else 0))


def variance_in_likelihood_region(rng):
    problem, data, greatest = _variance_problem(rng)
    deviance, seen = rng.choice([1, 3.84, 30]), data.counts > 0
    z, sign = data.centred / np.sqrt(data.variance), 1 if greatest else -1
    own, room = data.frequencies[seen], deviance / 2 / data.total

    def bound(slope):
        """Lagrange's bound on the standardised objective, for a multiplier of the mean."""
        gains = sign * z**2 - slope * z
        gaps = gains.max() - gains[seen]

        def dual(log_lift):
            lift = np.exp(log_lift)
            return gains.max() - lift * np.expm1(own @ np.log1p(gaps / lift) - room)

        return optimize.minimize_scalar(dual, bounds=(-60, 40), options={"xatol": 1e-10}).fun

    def check(found):
        spent = 2 * oracle.half_deviance(data.counts, np.log(np.maximum(found.pi, 1e-300)))
        assert spent <= deviance * (1 + 1e-4), f"the deviance is {spent}"
        slope = sign * found.duals["mean"] / np.sqrt(data.variance)
        best = optimize.minimize_scalar(bound, (slope - 1e-3, slope + 1e-3), tol=1e-12).fun
        miss = abs(best - sign * found.value / data.variance)
        assert miss < 2e-6, f"the dual's bound is {miss:.1e} away"

    return Case(problem.subject_to(cg.LikelihoodFloor(deviance=deviance)), check=check)


GENERATORS = {
    "ProfileLikelihood": profile,
    "ProfileLikelihood, constrained": constrained_profile,
    "MeanParameters": parameters,
    "SensitiveDirection": direction,
    "variance in a polytope": variance_in_polytope,
    "variance in a likelihood region": variance_in_likelihood_region,
}

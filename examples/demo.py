"""An audit that changes a conclusion; then the five kinds of problem, and a solver comparison."""

import pandas as pd

import cigopt as cg


def show(question, *results):
    print(f"\n{question}\n{'-' * len(question)}")
    print(*results, sep="\n\n")


# Tippett (1950), as in R's warpbreaks: breaks per loom, for two wools at three tensions.
breaks = {
    ("A", "low"): [26, 30, 54, 25, 70, 52, 51, 26, 67],
    ("A", "medium"): [18, 21, 29, 17, 12, 18, 35, 30, 36],
    ("A", "high"): [36, 21, 24, 18, 10, 43, 28, 15, 26],
    ("B", "low"): [27, 14, 29, 19, 29, 31, 41, 20, 44],
    ("B", "medium"): [42, 26, 19, 16, 39, 28, 21, 39, 29],
    ("B", "high"): [20, 21, 24, 17, 13, 15, 15, 16, 28],
}
rows = [(*loom, count) for loom, counts in breaks.items() for count in counts]
looms = pd.DataFrame(rows, columns=["wool", "tension", "breaks"])
show(
    "A Poisson regression says that wool B breaks less. Can that be trusted?",
    cg.audit(cg.glm("breaks ~ wool + tension", looms, "poisson").solve()),
)

# Geissler (1889): boys among 12 children, in 6,115 families.
boys = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])
binomial = cg.FiniteFamily.binomial(12)
# Efron (1.1)-(1.3): Poisson counts whose mean is linear in x.
toy = cg.GLM([[1, x] for x in range(-3, 4)], cg.Poisson(), link="identity")
counts = [1, 1, 6, 11, 7, 14, 15]

penalized = cg.PenalizedMLE(toy, counts, cg.Norm(1))
capped = penalized.subject_to(slope=lambda v: v.alpha[1] <= 1.5)
show(
    "1. What is the penalized estimate, and what does a cap on the slope cost?",
    penalized.solve(),
    capped.solve(),
)

direction = cg.SensitiveDirection(binomial, boys)
show(
    "2. Which change to the binomial model moves the interval for the mean most?", direction.solve()
)

least = cg.MinVariance(boys).subject_to(cg.SubsetBounds(0.95))
greatest = cg.MaxVariance(boys).subject_to(cg.SubsetBounds(0.95))
show(
    "3. How small or large can the variance be, among distributions that these data allow?",
    f"From {least.solve().value:.4f} to {greatest.solve().value:.4f}. "
    f"The binomial model assumes {boys.mean * (1 - boys.mean / 12):.4f}.",
)

empirical = cg.EmpiricalLikelihood(boys, mean=6.2)
show(
    "4. What do the data say about the mean, with no model?",
    empirical.interval(),
    empirical.test(6.2),
)

fitted = cg.PenalizedMLE(binomial, boys).solve().fitted
distance, recession = cg.BoundaryDistance(fitted, [0, 12]), cg.Recession(binomial, boys)
projection = cg.ConeProjection([[1, 0], [1, 1]], penalized.solve().alpha * [-1, 4])
show(
    "5. Does the estimate exist, and how near is the boundary?",
    recession.solve(),
    distance.solve(),
    projection.solve(),
)

problems = {
    "penalized fit": capped,
    "direction": direction,
    "variance": greatest,
    "empirical": empirical,
    "existence": recession,
}
columns = ["problem", "solver", "status", "certified", "objective", "gap", "total_time"]
table = cg.compare(problems)[columns]
formats = {"objective": "{:.6f}".format, "gap": "{:.0e}".format, "total_time": "{:.4f} s".format}
show(
    "Which solver should be trusted with each?",
    table.to_string(index=False, na_rep="", formatters=formats),
)

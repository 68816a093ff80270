"""An exact random graph model of a real network: marriages among Florentine families.

The data are Padgett's, as networkx ships them. The model is exact up to 9 nodes, so this takes the
nine families with the most marriage ties, and describes only those.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx

import cigopt as cg

florence = nx.florentine_families_graph()
core = florence.subgraph(sorted(florence, key=lambda name: (-florence.degree[name], name))[:9])
model = cg.GraphFamily(9, ["edges", "triangles"])
print("Edges and triangles:", model.measure(core), end="\n\n")

problem = cg.PenalizedMLE(model, core)
fit = problem.solve()
print(fit, problem.interval("triangles"), sep="\n\n", end="\n\n")

boundary = cg.boundary(model)
print(boundary.distances(fit).to_frame().head(3), end="\n\n")

# A made-up contrast: a clique of seven and two loners. Its estimate exists, but is no use.
clique = cg.PenalizedMLE(model, nx.disjoint_union(nx.complete_graph(7), nx.empty_graph(2))).solve()
for name, one in (("Florence", fit), ("Clique", clique)):
    print(
        f"{name}: exists {one.exists}, degenerate {one.degenerate}, nearby mass {one.nearby_mass:.2f}"
    )

figure, axes = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")
panels = {
    "Means of the model on 9 nodes": boundary,
    "The polar: directions of recession": boundary.polar,
    "Florentine marriages": fit,
    "A clique of seven and two loners": clique,
}
for ax, (title, result) in zip(axes.flat, panels.items(), strict=True):
    cg.plot(result, ax).set_title(title)
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/small_network.png", dpi=110)

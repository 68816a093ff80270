"""Five edges and two triangles on four nodes. Source: closed form, (1, 2 sqrt 3, 1) on a face."""

import networkx as nx

import cigopt as cg

problem = cg.PenalizedMLE(cg.GraphFamily(4, ["edges", "triangles"]), nx.diamond_graph())

answer = {"loglik": "-0.455746", "exists": "0", "direction": "1.000000 -0.500000"}

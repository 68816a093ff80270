"""What every kind of problem shares: constraints, routes, solutions and inference."""

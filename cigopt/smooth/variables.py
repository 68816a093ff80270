"""What a constraint on a fit sees."""

from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.wraps import Wrap

from cigopt.data.labels import position_of
from cigopt.models.likelihood import Likelihood
from cigopt.util.validation import Array, Labels


class Named(Wrap):
    """A vector expression that names can index too, as in `v.alpha["dose"]`."""

    def __init__(self, vector: cp.Expression, names: Labels) -> None:
        self.names = names
        super().__init__(vector)

    def copy(self, args: Any = None, id_objects: Any = None) -> Any:
        """cvxpy copies each node as it compiles, and knows only its own, so this one drops out."""
        return (args or self.args)[0]

    def __getitem__(self, key: Any) -> cp.Expression:
        return self.args[0][position_of(key, self.names)]


def parameter_variables(likelihood: Likelihood, alpha: cp.Expression, at: Array) -> dict[str, Any]:
    """`v.alpha`, `v.names`, and the likelihood's own variables, to first order about `at`."""
    seen = {"alpha": alpha, "names": likelihood.names, **likelihood.variables(alpha, at)}
    return seen | {"alpha": Named(seen["alpha"], likelihood.names)}

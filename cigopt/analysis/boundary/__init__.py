"""The polytope of a finite family."""

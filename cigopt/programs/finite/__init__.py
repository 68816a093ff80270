"""Problems inside a finite family: directions, parameters and profiles."""

"""Each check yields findings from the `Evidence`, or raises `InputError` if it does not apply."""

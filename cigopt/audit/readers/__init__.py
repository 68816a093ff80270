"""Each module rebuilds one library's fits as a `Claim`, without importing that library."""

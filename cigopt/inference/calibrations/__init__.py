"""The rules that turn a likelihood ratio into a p-value and an interval, a file each."""

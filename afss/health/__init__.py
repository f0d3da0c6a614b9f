"""Whether each camera is seeing, and its running totals."""

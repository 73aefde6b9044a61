"""What users pass, as checked numbers, columns and containers."""

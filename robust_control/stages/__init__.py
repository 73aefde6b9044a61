"""Grid problems and tabular models as rows of outcomes, which is all that the sweep sees."""

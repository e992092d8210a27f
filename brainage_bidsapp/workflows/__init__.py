"""The sequences that the levels run. Only this package imports Nipype."""

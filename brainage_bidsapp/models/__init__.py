"""The age models: a record and a prediction function each."""

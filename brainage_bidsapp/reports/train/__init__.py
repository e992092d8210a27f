"""The train level's report and model cards."""

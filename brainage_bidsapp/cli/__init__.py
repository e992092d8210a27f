"""Arguments into frozen settings, errors into exit codes."""

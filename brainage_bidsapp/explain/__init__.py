"""Why a model gave its age: relevance maps, exact contributions and regional scores."""

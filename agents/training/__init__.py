"""Around an algorithm: the named recipes, evaluation, what a training records, and its run folder."""

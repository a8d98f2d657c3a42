"""Several tasks as one command: which run here, in what order, and how their patches fit together."""

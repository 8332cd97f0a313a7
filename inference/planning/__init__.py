"""What to rent: the machines, workers, threads and batches that serve a rate of requests in time."""

"""Whether new rows are distributed as the training rows were, from histograms alone."""

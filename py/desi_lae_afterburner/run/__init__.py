"""Jobs over many files: what is current, processes, MPI and the merge."""

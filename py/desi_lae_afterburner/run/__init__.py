"""Jobs over many files: which there are, what is current, processes and MPI."""

"""Many catalogs into one."""

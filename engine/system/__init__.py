"""What the engine needs of the machine: files, clocks, cores, retries and privacy."""

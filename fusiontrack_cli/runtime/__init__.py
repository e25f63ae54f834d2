"""Where the work runs: devices, threads and processes."""

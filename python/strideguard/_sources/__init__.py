"""The sources of kernels. Each describes its launches to the launcher, and decides nothing."""

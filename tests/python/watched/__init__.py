"""Programs and an extension that know nothing of strideguard, for it to watch."""

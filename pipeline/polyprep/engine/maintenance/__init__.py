"""Looking after a store that exists: `status`, `verify` and `clean`."""

"""REST, the inbox's pages and A2A. All three go through `access`; there is no state but a disposable cache."""

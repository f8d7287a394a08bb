"""Where instance types, prices and commitments come from."""

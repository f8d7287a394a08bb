"""AWS's instance types and prices: embedded, fetched and cached."""

"""`diff`: what a change, or the passing of time, did to a cluster."""

"""The AWS provider and EKS Auto Mode."""

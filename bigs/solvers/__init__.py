"""The methods that fit a model, each as rounds of scans over partitions."""

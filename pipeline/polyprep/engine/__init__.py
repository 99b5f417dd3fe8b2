"""Making a store: the request, its plan, copying the input, and running stages on a cluster."""

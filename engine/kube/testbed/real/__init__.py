"""The cluster with a real node. `launch` works outside its namespaces, and `inside` within them."""

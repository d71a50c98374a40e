"""Making graphs: types are inferred as a graph grows."""

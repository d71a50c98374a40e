"""One form for quantised graphs: signed integers, with constant scales on the tensors' types."""

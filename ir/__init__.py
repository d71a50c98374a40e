"""What a model is: types, operators, graphs and their text form."""

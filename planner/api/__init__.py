"""What `import planner` gives: compiling, plans, exporting, solving and showing."""

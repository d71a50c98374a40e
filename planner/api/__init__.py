"""What `import planner` gives: compiling, plans, solving and showing."""

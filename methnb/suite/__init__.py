"""The command line: finds notebooks, checks their parameters, runs them and renders their reports."""

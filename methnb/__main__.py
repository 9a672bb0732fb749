"""`python -m methnb` is the `methnb` command."""

from methnb.suite.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

"""`python -m tinynin` is the `tinynin` command."""

from tinynin.cli import main

if __name__ == "__main__":
    main()

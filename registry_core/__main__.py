"""Lets `python -m registry_core` stand in for `registry-core`."""

from registry_core.cli.main import main

if __name__ == "__main__":
    main(prog_name="registry-core")

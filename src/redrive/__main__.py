"""`python -m redrive`."""

from redrive.cli import main

main()

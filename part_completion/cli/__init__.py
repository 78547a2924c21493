"""The part-completion command, one subcommand a file."""

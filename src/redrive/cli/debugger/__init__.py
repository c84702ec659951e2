"""`redrive debug`: `shell.py` reads lines, `commands.py` carries them out, and `screen.py` prints."""

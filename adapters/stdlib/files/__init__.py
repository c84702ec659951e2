"""Files and folders. Looking at one is a read, and changing one is a write, which a replay does not repeat.

`paths.py` decides which files are captured. `open()` is layered as in Python: `builtin_open.py`, over
`file_objects.py`, over `descriptors.py`, over `open_file.py`, which does the logging.
"""

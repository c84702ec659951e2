"""The browser viewer: a page in `static/`, and the data that it asks for. Reading a run runs none of its
code.

`server` serves it and `page` exports it. `resources` lists what the page may ask about a run.
"""

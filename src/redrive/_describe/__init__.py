"""Turns a log into JSON and into words, for every command and page that shows one.

`views` decodes calls, HTTP exchanges and model replies. `timeline` gives each event its line of text.
"""

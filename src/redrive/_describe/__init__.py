"""A log as data and in words, for every command and page that shows one."""

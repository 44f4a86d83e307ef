"""The HTTP server: events from masters, the commands' answers as an API, and the live page.

It needs the extra `server`. Its routes read only through `access.answers`.
"""

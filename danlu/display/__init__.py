"""One display: neutral blocks, and their renderers for the terminal, Markdown and HTML.

Whatever is shown is built once, as `blocks`. Nothing here knows of artifacts or workspaces.
"""

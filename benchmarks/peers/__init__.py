"""The general model servers that Microtome is compared with.

`catalog` and `launch` run in the project's environment; the other modules run in each peer's own too.
"""

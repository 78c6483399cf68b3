"""`danlu serve`: a Prefect server, a deployment for each job of each recipe, and their runs.

Start at `service.py`. A run passes from `dispatcher.py` through `entrypoints.py` to `forms.py`.
"""

"""What is said about a workspace, built once as blocks for the terminal, Prefect and the report."""

"""What every stage and workflow stands on. Read `stage`, `decision`, `runner`, then `workflow`."""

from tests.tasks.retrain.conftest import first_month, project, promoted

__all__ = ["first_month", "project", "promoted"]

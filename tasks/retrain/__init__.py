"""The stages that only a retrain runs (drift, novelty, mix, verdict), and how it tells its end."""

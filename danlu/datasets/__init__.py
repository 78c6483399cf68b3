"""The files of downstream tasks as people have them, and the metrics of the field."""

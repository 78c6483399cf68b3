"""Bytes in and out: local folders and S3, URLs, compression, encodings and formats of tables."""

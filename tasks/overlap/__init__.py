"""What one body of text shares with another, found on Dask for any stage that asks.

leaks     which held-out documents have passages in training text
matching  which earlier text each record is, or is an edit of
exposure  whether earlier corpora trained on each record, held it out or dropped it
unseen    which held-out documents neither a model nor its ancestors have trained on
"""

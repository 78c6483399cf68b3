"""A take-down: erasing a document's text from the workspace, and keeping it out.

finding     finds the document and its copies
traces      knows a purged text again by its hashes; the corpus stage uses it too
edits       lists the changes to files, which the next three make
shards      blanks rows of documents, ledgers, cached batches and tokens
quotations  blanks excerpts in measurements, manifests and judgements
crawl       cuts pages out of fetched WARC files
pages       blanks quotations in what Prefect shows
database    does so in the database of `danlu serve`
erasing     records the purge, and then makes the edits
"""

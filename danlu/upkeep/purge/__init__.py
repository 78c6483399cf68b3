"""A take-down: erasing a document's text from the workspace, and keeping it out.

erasing  records the purge, and then makes the edits. Start here
finding  finds the document and its copies
traces   knows a purged text again by its hashes; the corpus stage uses it too
edits    lists the changes to shards, to quotations in records, and to fetched pages
shards   blanks rows of documents, ledgers, cached batches and tokens
pages    blanks quotations in what Prefect shows, and in the database of `danlu serve`
"""

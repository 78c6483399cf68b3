"""Text as such: words and sentences, their hashes, MinHash, overlap, dates and web addresses."""

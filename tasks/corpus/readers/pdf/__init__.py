"""From a PDF's placed characters to prose: lines, then what runs on every page, then paragraphs."""

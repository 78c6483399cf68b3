"""Reads files of any supported format as records. docs/sources.md describes what is read.

entries     unpacks a file into what it holds
detection   picks one of the `formats` for each entry, or refuses it
files       runs that `reader`, normalises its records, and accounts for the bytes
surveys     looks at a few files first, and guesses the keys that the recipe leaves open
"""

"""What a workspace stores, and how it commits. docs/workspace.md describes its files."""

from danlu.storage.records import Judgement, Manifest, SourceFile, digest_of
from danlu.storage.refs import Ref
from danlu.storage.registry import Artifact, Registry

__all__ = ["Artifact", "Judgement", "Manifest", "Ref", "Registry", "SourceFile", "digest_of"]

"""Finding texts by their words and by their meaning, for memories and for articles.

    embedder = embedder_for("local")                      # None for words alone
    index = Index.build(documents)
    if embedder:
        index.embed(documents, VectorCache(database, embedder, "help"), progress)
    hits = Index.from_bytes(index.to_bytes(), embedder).search("Can I send it back?")

`embedders`, `cache` and `index` have these names. They load NumPy, so import them on use.
"""

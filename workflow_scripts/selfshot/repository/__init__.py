"""Problems from a repository's tested functions, for `selfshot import`."""

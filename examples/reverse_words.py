def reverse_words(text: str) -> str:
    """Return text with its words in reverse order.

    >>> reverse_words('one two three')
    'three two one'
    >>> reverse_words('hello')
    'hello'
    """

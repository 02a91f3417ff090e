"""stoker deploy examples/hello/app.py
stoker invoke word-count --data '{"text": "one two three"}'
"""

import stoker


@stoker.function()
def word_count(text: str) -> int:
    return len(text.split())

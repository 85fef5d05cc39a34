"""Working out the constructor arguments and the input that nobody gave.

`conventions` holds what libraries commonly mean by a name, as tables. `constructors` proposes
calls, `proposals` proposes inputs, and `search` tries those without weights, mending each with
`repairs`. The other modules read what a model says of itself. Nothing here depends on time or
chance, so a model gets the same choice on every machine.
"""

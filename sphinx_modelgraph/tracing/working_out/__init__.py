"""Working out the constructor arguments and the input that nobody gave.

`completion` is the way in. `conventions` holds what libraries commonly mean by a name, as tables.

- Arguments: `constructors` proposes calls, with classes from `neighbours`. `checkpoints` builds a
  model without one that is not at hand.
- Inputs: `offers` has the forms for one parameter, and `proposals` makes whole guesses of them.
  `search` runs these as `trials`, and reads each failure into one of `setbacks`. From that,
  `reforms` changes forms and `repairs` changes sizes, in the order that `frontier` sets.

The other modules read what a model says of itself. Nothing here depends on time or chance, so a
model gets the same choice on every machine.
"""

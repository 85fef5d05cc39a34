"""A catalogue of real models, and commands that check the tracers and figures on all of them."""

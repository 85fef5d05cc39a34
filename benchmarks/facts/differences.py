"""Models whose code does not do what a plain reading of their config says.

Each was read in the library's source. Their facts are listed, and count as neither right nor wrong.
"""

#: For a model, the facts that differ and why.
DIFFERENCES: dict[str, tuple[tuple[str, ...], str]] = {
    "causal.doge": (("experts", "active"), "the config names experts, but `is_moe` is off"),
    "causal.mimo_v2_flash": (("kv_heads",), "the code doubles the KV heads of sliding layers"),
    "causal.moshi": (("window",), "the config names a window, but the mask has none"),
    "timm.mobilenetv5": (("kv_heads",), "it is multi-query attention, and has no `num_kv_heads`"),
}

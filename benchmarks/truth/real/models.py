"""Real models that are small enough to run and record, with random weights and inputs."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial

import torch
from torch import Tensor, nn

Built = tuple[nn.Module, dict[str, Tensor]]
_BATCH, _TOKENS, _VOCABULARY = 2, 13, 120
_MOST_PARAMETERS = 32_000_000
#: The settings that make a language model small, where its config has them.
_SMALL = {
    "hidden_size d_model n_embd embed_dim": 96,
    "num_attention_heads n_head decoder_attention_heads encoder_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim rotary_dim": 16,
    "num_hidden_layers n_layer decoder_layers encoder_layers num_layers": 4,
    "intermediate_size ffn_dim decoder_ffn_dim encoder_ffn_dim n_inner dff": 112,
    "moe_intermediate_size shared_expert_intermediate_size": 40,
    "num_experts num_local_experts n_routed_experts": 8,
    "num_experts_per_tok": 3,
    "n_group topk_group first_k_dense_replace pad_token_id": 1,
    "sliding_window": 5,
    "vocab_size": _VOCABULARY,
}


class TooLarge(Exception):
    """The model has more parameters than are worth recording."""


def randomized(model: nn.Module) -> nn.Module:
    """The model in eval mode, with trained weights of which none is zero and all matter."""
    with torch.no_grad():
        # A frozen weight may be a fixed table, such as that of sines and cosines.
        for weight in (each for each in model.parameters() if each.requires_grad):
            if weight.ndim > 1:
                inputs = weight.shape[-1] if weight.ndim == 3 else weight[0].numel()
                weight.normal_(0, inputs**-0.5)
            else:
                weight.add_(0.1 * torch.randn_like(weight))
    return model.float().eval()


def _built(make: Callable[[], nn.Module], **inputs: Tensor) -> Built:
    with torch.device("meta"):
        if sum(weight.numel() for weight in make().parameters()) > _MOST_PARAMETERS:
            raise TooLarge
    return randomized(make()), inputs


def _tokens() -> Tensor:
    return torch.randint(3, _VOCABULARY, (_BATCH, _TOKENS))


def _language_model(kind: str) -> Built:
    import transformers

    default = transformers.AutoConfig.for_model(kind).to_dict()
    settings = {
        name: size
        for names, size in _SMALL.items()
        for name in names.split()
        if type(default.get(name)) is int
    }
    if "kv_lora_rank" in default:
        # Latent attention has a key for every head, and sizes of its own for them.
        settings = {name: size for name, size in settings.items() if name != "head_dim"}
        settings["num_key_value_heads"] = settings.get("num_attention_heads")
    config = transformers.AutoConfig.for_model(kind, **settings)
    return _built(partial(transformers.AutoModelForCausalLM.from_config, config), ids=_tokens())


def _causal() -> Iterator[tuple[str, Callable[[], Built]]]:
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    return ((kind, partial(_language_model, kind)) for kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)


def _timm() -> Iterator[tuple[str, Callable[[], Built]]]:
    """From each family, the first model whose name says that it is small, or else the first."""
    import timm

    def build(name: str) -> Built:
        shape = getattr(timm.get_pretrained_cfg(name), "input_size", (3, 224, 224))
        return _built(partial(timm.create_model, name), x=torch.randn(1, *shape))

    small = ["*tiny*", "*nano*", "*_xxs*", "*_b0", "*_t0", "*_s0", "*12_224", "*18", "*small*"]
    for family in timm.list_modules():
        if names := timm.list_models(small, module=family) or timm.list_models(module=family):
            yield family, partial(build, names[0])


def _others() -> Iterator[tuple[str, Callable[[], Built]]]:
    import diffusers
    import torchvision
    import transformers

    def model(name: str, **settings: object) -> Callable[[], nn.Module]:
        config = getattr(transformers, f"{name}Config")(vocab_size=_VOCABULARY, **settings)
        return partial(getattr(transformers, f"{name}Model"), config)

    for name in ("resnet18", "shufflenet_v2_x0_5", "mobilenet_v3_small", "swin_t"):
        make = getattr(torchvision.models, name)
        yield name, partial(_built, make, x=torch.randn(1, 3, 224, 224))
    make = partial(nn.Transformer, 48, 4, 2, 2, 80, batch_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(_TOKENS) < 0
    source, target = torch.randn(_BATCH, 9, 48), torch.randn(_BATCH, _TOKENS, 48)
    yield "transformer", partial(_built, make, src=source, tgt=target, tgt_mask=mask)
    make = model("T5", d_model=64, d_ff=80, d_kv=16, num_layers=2, num_heads=4)
    yield "t5", partial(_built, make, ids=_tokens()[:, :9], decoder_input_ids=_tokens())
    make = model("Albert", hidden_size=64, intermediate_size=80, num_attention_heads=4)
    yield "albert", partial(_built, make, ids=_tokens())
    make = partial(diffusers.DiTTransformer2DModel, 4, 16, 4, num_layers=2, sample_size=12)
    labels = {"timestep": torch.tensor([3, 70]), "class_labels": torch.tensor([1, 2])}
    yield "dit", partial(_built, make, x=torch.randn(_BATCH, 4, 12, 12), **labels)


def models(patterns: list[str]) -> Iterator[tuple[str, Callable[[], Built]]]:
    """The models whose names, such as "causal.llama", match a glob."""
    for group, members in {"others": _others, "causal": _causal, "timm": _timm}.items():
        if any(fnmatchcase(group, pattern.partition(".")[0]) for pattern in patterns):
            for name, build in members():
                if any(fnmatchcase(f"{group}.{name}", pattern) for pattern in patterns):
                    yield f"{group}.{name}", build

"""The models of the zoo, each as a user would type it."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from sphinx_modelgraph.request import TraceRequest, make_request, parse_options


class Entry(NamedTuple):
    """`name` is "group.model"."""

    name: str
    request: TraceRequest


#: A model's name, target and input, and optionally sizes for its axes.
Row = tuple[str, ...]


def _torchvision(kind: str) -> list[str]:
    import torchvision

    return torchvision.models.list_models(getattr(torchvision.models, kind, torchvision.models))


def _classification() -> Iterator[Row]:
    for name in _torchvision(""):
        size = 299 if name == "inception_v3" else 224
        yield name, f"torchvision.models.{name}", f"B,3,{size},{size}"


def _segmentation() -> Iterator[Row]:
    for name in _torchvision("segmentation"):
        yield name, f"torchvision.models.segmentation.{name}(weights_backbone=None)", "B,3,520,520"


def _detection() -> Iterator[Row]:
    for name in _torchvision("detection"):
        target = f"torchvision.models.detection.{name}(weights_backbone=None)"
        yield name, target, "[float[3,300,400]]"


def _video() -> Iterator[Row]:
    for name in _torchvision("video"):
        size = 112 if name.endswith("_18") else 224
        yield name, f"torchvision.models.video.{name}", f"B,3,16,{size},{size}"


def _optical_flow() -> Iterator[Row]:
    for name in _torchvision("optical_flow"):
        yield name, f"torchvision.models.optical_flow.{name}", "B,3,128,128; B,3,128,128"


def _timm() -> Iterator[Row]:
    """From each family, the first model by name that has published weights, or else the first."""
    import timm

    for family in timm.list_modules():
        names = timm.list_models(module=family)
        names = [name for name in names if timm.is_model_pretrained(name)] or names
        if names:
            shape = ",".join(map(str, timm.get_pretrained_cfg(names[0]).input_size))
            yield family, f"timm.create_model({names[0]!r})", f"B,{shape}"


def _transformers() -> Iterator[Row]:
    def target(model: str, config: str, settings: str = "") -> str:
        return f"transformers.{model}(transformers.{config}Config({settings}))"

    tokens, masked = "int64[B,T]", "int64[B,T], attention_mask=int64[B,T]"
    image = "pixel_values=float[B,3,224,224]"
    speech = "float[B,80,3000], decoder_input_ids=int64[B,T]"
    largest = (
        "hidden_size=16384, intermediate_size=53248, num_hidden_layers=126, "
        "num_attention_heads=128, num_key_value_heads=8, vocab_size=128256"
    )
    translation = "int64[B,S], decoder_input_ids=int64[B,T]"
    yield "bert", target("BertModel", "Bert"), masked
    yield "gpt2", target("GPT2LMHeadModel", "GPT2"), tokens
    yield "t5", target("T5ForConditionalGeneration", "T5"), translation
    yield "vit", target("ViTModel", "ViT"), image
    yield "whisper", target("WhisperModel", "Whisper"), speech
    yield "clip", target("CLIPModel", "CLIP"), f"int64[N,T], {image}"
    yield "llama", target("LlamaForCausalLM", "Llama"), tokens
    yield "llama_405b", target("LlamaForCausalLM", "Llama", largest), tokens
    yield "mixtral", target("MixtralForCausalLM", "Mixtral"), tokens
    llama_3 = "intermediate_size=14336, num_key_value_heads=8, vocab_size=128256"
    yield "llama_3", target("LlamaForCausalLM", "Llama", llama_3), tokens


def _causal() -> Iterator[Row]:
    """Every causal language model of transformers, with its default config."""
    from transformers.models.auto import configuration_auto, modeling_auto

    for kind, model in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.items():
        config = configuration_auto.CONFIG_MAPPING_NAMES[kind]
        yield kind, f"transformers.{model}(transformers.{config}())", "int64[B,T]"


def _smp() -> Iterator[Row]:
    home = "segmentation_models_pytorch"
    names = "Unet UnetPlusPlus MAnet Linknet FPN PSPNet PAN DeepLabV3 DeepLabV3Plus UPerNet"
    for name in [*names.split(), "Segformer"]:
        yield name.lower(), f"{home}.{name}(encoder_weights=None)", "B,3,256,256"
    yield "dpt", f"{home}.DPT(encoder_weights=None)", "B,3,224,224"


def _diffusers() -> Iterator[Row]:
    yield "unet", "diffusers.UNet2DModel", "float[B,3,64,64], timestep=int64[B]"
    yield (
        "conditional_unet",
        "diffusers.UNet2DConditionModel(cross_attention_dim=768)",
        "float[B,4,64,64], timestep=int64[B], encoder_hidden_states=float[B,T,768]",
        "T=77",
    )


def _monai() -> Iterator[Row]:
    settings = "channels=(16, 32, 64, 128, 256), strides=(2, 2, 2, 2), num_res_units=2"
    yield "unet", f"monai.networks.nets.UNet(3, 1, 2, {settings})", "B,1,96,96,96"
    volume, image = "B,1,96,96,96", "B,1,256,256"
    strides = "kernel_size=[3, 3, 3, 3], strides=[1, 2, 2, 2], upsample_kernel_size=[2, 2, 2]"
    for name, arguments, shape in (
        ("BasicUNet", "2", image),
        ("BasicUNetPlusPlus", "2", image),
        ("AttentionUnet", "2, 1, 2, channels=(16, 32, 64, 128), strides=(2, 2, 2)", image),
        ("DynUNet", f"3, 1, 2, {strides}", volume),
        ("UNETR", "1, 2, img_size=96", volume),
        ("SwinUNETR", "1, 2", volume),
        ("SegResNet", "", volume),
        ("VNet", "", volume),
        ("HighResNet", "", volume),
    ):
        yield name.lower(), f"monai.networks.nets.{name}({arguments})", shape


def _local() -> Iterator[Row]:
    home = f"{__package__}.local"
    yield "unet", f"{home}.UNet", "B,3,256,256"
    yield "lstm", f"{home}.LSTMTagger", "int64[B,T]"
    yield "looped_cell", f"{home}.LoopedCell", "B,100,32"
    yield "transformer", "torch.nn.Transformer(batch_first=True)", "B,S,512; B,T,512"


GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "local": _local,
    "classification": _classification,
    "segmentation": _segmentation,
    "detection": _detection,
    "video": _video,
    "optical_flow": _optical_flow,
    "transformers": _transformers,
    "diffusers": _diffusers,
    "monai": _monai,
    "smp": _smp,
    "timm": _timm,
    "causal": _causal,
}


def entries(*patterns: str) -> Iterator[Entry]:
    """The entries whose names match any glob. Only the libraries that those need are imported."""
    for group, rows in GROUPS.items():
        if not any(fnmatchcase(group, pattern.partition(".")[0]) for pattern in patterns):
            continue
        for model, target, *options in rows():
            name = f"{group}.{model}"
            if any(fnmatchcase(name, pattern) or pattern == group for pattern in patterns):
                parsed = parse_options(dict(zip(("input", "dims"), options, strict=False)))
                yield Entry(name, make_request(parsed, target=target))

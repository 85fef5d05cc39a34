"""The models that count for each library, and the one line of `values` that each is given."""

import pkgutil
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from sphinx_modelgraph.request import DottedName
from sphinx_modelgraph.tracing import Resolver, find_targets


class Library(NamedTuple):
    """`values` is None for a library whose models are drawn from their names alone."""

    targets: Callable[[], Iterator[str]]
    values: str | None = None


def _torchvision() -> Iterator[str]:
    import torchvision

    for name in torchvision.models.list_models():
        builder = torchvision.models.get_model_builder(name)
        yield f"{builder.__module__.rpartition('.')[0]}.{builder.__name__}"


def _timm() -> Iterator[str]:
    """From each family, the first model by name that has published weights, or else the first."""
    import timm

    for family in timm.list_modules():
        names = timm.list_models(module=family)
        for name in ([name for name in names if timm.is_model_pretrained(name)] or names)[:1]:
            yield f"timm.create_model({name!r})"


def _transformers() -> Iterator[str]:
    """Every class that `AutoModel` can make."""
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    listed = (
        [names] if isinstance(names, str) else names for names in MODEL_MAPPING_NAMES.values()
    )
    yield from sorted({f"transformers.{name}" for names in listed for name in names})


def _matched(pattern: str, not_whole: str = "") -> Callable[[], Iterator[str]]:
    """What a pattern matches, each object once, but for the names in `not_whole`."""

    def targets() -> Iterator[str]:
        seen = set()
        for target in find_targets(pattern):
            found = Resolver().resolve(DottedName(target))
            name = getattr(found, "__name__", "")
            if found not in seen and not any(fnmatchcase(name, n) for n in not_whole.split()):
                seen.add(found)
                yield target

    return targets


def _vit_pytorch() -> Iterator[str]:
    """Each model has a module of its own, in which it is named after itself."""
    import vit_pytorch

    whole = "*ViT* CaiT CCT CrossFormer CvT NesT PiT RvT TwinsSVT XCiT WWT *VAT VAAT"
    trainers = "Dino DistillWrapper LeJEPA LeVJEPA* MAE MP3 MPP SimMIM"
    for module in pkgutil.iter_modules(vit_pytorch.__path__, "vit_pytorch."):
        for target in _matched(f"{module.name}.[A-Zn]*", "*Block *Attention")():
            found = Resolver().resolve(DottedName(target))
            named = any(fnmatchcase(found.__name__, n) for n in f"{whole} {trainers}".split())
            if named and found.__module__ == module.name:
                yield target


# What is left out below is model-labelled: building blocks, losses, base classes and helper
# functions. For MONAI and torchaudio, so are classes whose constructor takes ready-made modules.
LIBRARIES = {
    "torchvision": Library(_torchvision),
    "timm": Library(_timm),
    "transformers": Library(_transformers),
    "smp": Library(_matched("segmentation_models_pytorch.*", "create_model from_pretrained"), ""),
    "braindecode": Library(
        _matched("braindecode.models.*", "InterpolatedModel build_* extract_* positions_*"),
        "n_chans=22, n_outputs=4, n_times=1000, sfreq=250",
    ),
    "monai": Library(
        _matched(
            "monai.networks.nets.*",
            "Bert* Pooler *Block *Bottleneck PatchMerging* LPIPS* NetLinLayer ScalingLayer "
            "Topology* NetAdapter DiNTS VISTA3D get_* drop_connect",
        ),
        "",
    ),
    "torchaudio": Library(
        _matched(
            "torchaudio.models.*",
            "RNNT RNNTBeamSearch Wav2Vec2Model HuBERTPretrainModel SquimObjective SquimSubjective",
        ),
        "",
    ),
    "neuraloperator": Library(_matched("neuralop.models.*", "get_model"), ""),
    "torch_geometric": Library(
        _matched(
            "torch_geometric.nn.models.*",
            "to_captum_model *Layer GroupAddRev *JumpingKnowledge InnerProductDecoder MaskLabel "
            "GPSENodeEncoder TGNMemory",
        ),
        "",
    ),
    "kornia": Library(
        # XFeat has no `forward`; XFeatModel is its network.
        _matched("kornia.feature.*", "FilterResponseNorm2d TLU PassLAF InterpolateSparse2d XFeat"),
        "",
    ),
    "vit-pytorch": Library(_vit_pytorch, ""),
    "diffusers": Library(
        # The two adapters have no `forward`, and a "Multi" class is a list of other models.
        _matched(
            "diffusers.models.*",
            "attention_backend ModelMixin MotionAdapter ControlNetXSAdapter *Multi*",
        ),
        "",
    ),
}

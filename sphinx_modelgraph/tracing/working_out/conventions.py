"""What libraries commonly mean by a name. To teach a new convention, add a row.

Names are regular expressions that must match a whole name in lower case. The first row that
matches wins, and within a row the first value is tried first.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from sphinx_modelgraph.request import CallOf, DottedName

_COUNT = "(n|nb|num|number_of)_?"
_CHANNELS = (
    rf"(in|input|audio|image|img)_?(channels?|chans?|ch|nc)|{_COUNT}(input_)?(channels|chans)|c_in"
)
_IMAGE_SIZE = "(input_)?(image|img)_(size|shape)|(sample|crop|roi|spatial)_size|input_resolution"
_LENGTH = rf"{_COUNT}(times|samples|timesteps)|seq(uence)?_len(gth)?|context_length|input_length"
_FEATURES = rf"(in|input)_?(features|feats|dims?|size)|{_COUNT}(features?|inputs)|(d|dim)_in(put)?"


class Download(NamedTuple):
    """A constructor argument that fetches weights, unless it has the value `off`."""

    names: str
    off: Any


DOWNLOADS = (
    Download(r"(\w+_)?pretrained(_(backbone|encoder|base))?|(load|download)_weights", False),
    Download(r"(encoder|backbone|pretrained)_weights|weights(_backbone)?", None),
    Download(r"(pretrained|weights|checkpoint)_url", None),
)
#: Arguments that name a file.
FILE_ARGUMENTS = r".*(path|dir|file|url|checkpoint|ckpt)"


class Argument(NamedTuple):
    """Modest values for a constructor argument.

    Only those that suit the argument's annotation are tried. `role` says what in a given input
    overrules them, and a value of the type `Spatial` is repeated for each spatial axis.
    """

    names: str
    values: tuple[Any, ...]
    role: str = ""


class Spatial(NamedTuple):
    """A shape: the sizes `before`, then `size` once for each spatial axis."""

    size: int
    before: tuple[int, ...] = ()


class StandIn(NamedTuple):
    """A call of a function in `stand_ins`, which is given the number of channels."""

    function: str


ARGUMENTS = (
    # What comes in.
    Argument(rf"spatial_dims?|{_COUNT}(spatial_)?dims|ndims?|dimensions", (2, 3), "rank"),
    Argument(rf"{_COUNT}(chans|electrodes|leads)", (22, 2), "channels"),
    Argument(_CHANNELS, (3, 1, 2, 64), "channels"),
    Argument(_IMAGE_SIZE, (Spatial(96), 224, Spatial(64), 256, 240), "spatial"),
    Argument("(in|input)_shape", (Spatial(64, (1,)), Spatial(64)), "shape"),
    Argument(rf"{_COUNT}(times|samples)", (1000, 3000), "length"),
    Argument(rf"{_COUNT}timesteps", (16, 1000), "length"),
    Argument(rf"{_LENGTH}|max_(seq_)?len(gth)?|block_size|n_ctx", (128,), "length"),
    Argument(rf"{_COUNT}(mels|mel_bins|mfcc)", (80,)),
    Argument(rf"({_COUNT}|max_)?frames", (16,)),
    Argument(_FEATURES, (64,), "features"),
    Argument("chs_info", (StandIn("eeg_channels"),)),
    Argument("sfreq", (250, 100)),
    Argument("sampl(e|ing)_(rate|freq(uency)?)|sr|fs", (16000, 250)),
    Argument(rf"(\w+_)?vocab(ulary)?(_size)?|{_COUNT}(tokens?|symbols|words|embeddings)", (1000,)),
    Argument(rf"{_COUNT}nodes", (20,)),
    Argument("edge_index", (CallOf(DottedName("torch.tensor"), ([[0, 1, 2], [1, 2, 0]],), {}),)),
    # What goes out.
    Argument(rf"({_COUNT})?(classes|labels|outputs|targets|actions|tags)|n_?class", (10, 2)),
    Argument(r"(block|stage|layer)_out_channels", ((32, 64, 128, 128),)),
    Argument(r"(\w+_)?(out|output)_?(channels?|chans?|ch|nc)|c_out|label_nc", (2, 3)),
    Argument("(out|output)_?(features|dims?|size)|(d|dim)_out(put)?|pred_len|horizon", (10,)),
    Argument("(out|output)_shape", ((10,),)),
    Argument("sources|stems", (["voice", "rest"], 2)),
    # The layers between.
    Argument(r"(latent|z|noise)_(size|dims?|channels|shape)|nz", (16, (16,))),
    Argument("start_shape", (Spatial(8, (16,)),)),
    Argument(r"(frame|temporal|time)_patch_size", (2,)),
    Argument(r"(\w+_)?patch_(size|len)", (16, Spatial(16), 8)),
    Argument(r"(\w+_)?window_size", (7, 8, 4)),
    Argument(r"(\w+_)?modes", (Spatial(16), 16)),
    Argument(r"(\w+_)?scal(e|ing)s?(_factors?)?", (1, Spatial(1))),
    Argument("(up|upsample|pool)_(kernel_)?sizes?", (2, (2, 2, 2))),
    Argument(r"(\w+_)?kernel_sizes?", (3, (3, 3, 3, 3))),
    Argument("reduction(_ratio|_factor)?|(mlp|ff|expansion|expand)_(ratio|factor|mult)", (4,)),
    Argument(r"(\w+_)?strides", ((2, 2, 2), (2, 2, 2, 2), (1, 2, 2, 2))),
    Argument("stride|groups|dilation", (1,)),
    Argument(rf"(\w+_)?({_COUNT})?heads?", (4, (4, 4, 4, 4))),
    Argument(r"(\w+_)?(mlp|ffn?|feedforward|intermediate)_(dim|size)|(d|dim)_ff\w*", (256,)),
    Argument(r"dim_feedforward", (256,)),
    Argument(r"(\w+_)?(hidden|embed(ding)?|emb|model)_?(dims?|sizes?|units)?", (64, (64, 64))),
    Argument(rf"(\w+_)?dim|d_(model|hidden|embed)|{_COUNT}(hid(den)?|embd|units)", (64,)),
    Argument("(hidden|mid|base|model)_channels", (16, (16, 32, 64, 128))),
    Argument(
        r"(\w+_)?(channels|features|filters|planes|inplanes|widths|dims)|\w*channel\w*",
        ((16, 32, 64, 128), 16),
    ),
    Argument("layers|depths|blocks", ((2, 2, 2, 2), 2)),
    Argument(
        rf"(\w+_)?depth|\w+_(per_block|per_stage|repeats)|{_COUNT}(\w+_)?(layers?|blocks|levels|stages|scales)\w*",
        (3, 2),
    ),
    Argument(r"\w+_(levels|indices)", ((0, 1, 2),)),
    Argument(r"(n|num)_\w+", (2,)),
    Argument(r"(\w+_)?(dropout|drop)(_\w+)?", (0.1,)),
    Argument("(backbone|encoder)(_name)?", ("resnet18",)),
    Argument("(rnn|cell)_type", ("LSTM",)),
    Argument(r"(\w+_)?(prob|probability|rate|ratio|alpha|beta|gamma|momentum)", (0.5, 8)),
    Argument(r"(\w+_)?(dim|width|size)_\w+", (64,)),
)
#: Values for an argument of any other name, by its annotation.
ANNOTATED = {"int": (16, 4, 1), "float": (0.5,)}
#: Arguments that hold the number of layers, and so the length of the lists that describe those.
LAYER_COUNTS = rf"depth|{_COUNT}(layers|blocks|levels|stages)"
#: Arguments that take settings, and the classes that hold settings.
CONFIG_ARGUMENTS = r"(\w+_)?(config|cfg|conf|args|params|hparams|opts?|options|settings)"
CONFIG_CLASSES = r"\w*config\w*|\w*(cfg|args|params|options|settings)"
#: Arguments that take a whole model, and those that take a part of one.
MODEL_ARGUMENTS = r"(\w+_)?(net|network|model)|teacher|student"
PART_ARGUMENTS = r"\w*(encoder|decoder|backbone|discriminator|generator|transformer|module|head)"


class InputAxis(NamedTuple):
    """An axis of an input, which the forms below name by its role."""

    role: str
    #: The attributes, config entries and constructor arguments that declare its size.
    declared_as: str
    usual: tuple[int, ...]
    #: Its place in a declaration that holds several sizes, and how many that must hold.
    place: tuple[int, int] | None = None
    #: Axes of one family are resized together. Axes of none are fixed by a layer's weights.
    family: str = ""


_IMAGE, _VOLUME = (224, 256, 512, 64, 32), (96, 64, 128, 32)
SIZES = (
    InputAxis("channels", _CHANNELS, (3, 1)),
    InputAxis("features", f"{_FEATURES}|d_model|hidden_size|embed_dim", (64,)),
    InputAxis(
        "condition", "cross_attention_dim|context_dim|encoder_hidden_size|hidden_size", (768,)
    ),
    InputAxis(
        "bands",
        rf"{_COUNT}(mels|mel_bins|freq)|feature_size|input_feat\w*|feature_projection_input_dim",
        (80, 128),
    ),
    InputAxis("height", f"{_IMAGE_SIZE}|(image|img|sample)_height", _IMAGE, (0, 2), "image"),
    InputAxis("width", f"{_IMAGE_SIZE}|(image|img|sample)_width", _IMAGE, (1, 2), "image"),
    InputAxis("slices", _IMAGE_SIZE, _VOLUME, (0, 3), "volume"),
    InputAxis("rows", _IMAGE_SIZE, _VOLUME, (1, 3), "volume"),
    InputAxis("columns", _IMAGE_SIZE, _VOLUME, (2, 3), "volume"),
    InputAxis(
        "frames",
        f"({_COUNT}|sample_)?frames|frames_per_clip|clip_len(gth)?",
        (16, 8, 32, 17),
        None,
        "video",
    ),
    InputAxis("samples", _LENGTH, (16000, 48000, 1024), None, "audio"),
    InputAxis("steps", _LENGTH, (256, 1024, 100, 4096), None, "series"),
    InputAxis("patch", "", (1176,)),
    # These stay named in the input, as long as they keep their first size.
    InputAxis("N", rf"{_COUNT}nodes", (20,), None, "nodes"),
    InputAxis("E", "", (60,), None, "edges"),
    InputAxis("T", "", (16, 64, 256, 1024), None, "tokens"),
    # The trace itself has a batch of 2, so a guess that needs one size or the other fails.
    InputAxis("B", "", (6, 1)),
)
#: A model whose first input has such a name works on a small code, and not on pixels.
LATENT_NAMES = r"hidden_states|\w*latents?|z"
LATENT_SIZES = {"height": (32,), "width": (32,), "frames": (4,)}
LATENT_SIZES |= dict.fromkeys(("slices", "rows", "columns"), (16,))

IMAGE = "float[B,channels,height,width]"
VOLUME = "float[B,channels,slices,rows,columns]"
VIDEO = "float[B,channels,frames,height,width]"
FRAMES = "float[B,frames,channels,height,width]"
SIGNAL = "float[B,channels,steps]"
WAVEFORM = "float[B,samples]"
AUDIO = "float[B,channels,samples]"
TOKENS = "int64[B,T]"
VECTOR = "float[B,features]"
SEQUENCE = "float[B,T,features]"
#: The forms that are tried last, for a model that gives no clue.
ANY = (IMAGE, VECTOR, SEQUENCE, TOKENS, SIGNAL, VOLUME, WAVEFORM)
#: Further forms, for code that shows how many axes it wants.
RARE = (
    *("float[B]", "int64[B]", "float[T,features]", VIDEO, FRAMES),
    *("float[B,1,T,features]", "float[B,frames,height,width,channels]"),
)
#: The forms of an input that picks from another tensor.
SELECTORS = ("bool[B]", "bool[B,T]", "int64[T]")
_GRAPH = r"(\w+_)?edge_index|adj(acency|_t|_matrix)?"
_ATOMS = "z|atomic_numbers|atom_types"


class Input(NamedTuple):
    """What a parameter of `forward` takes."""

    names: str
    forms: tuple[str, ...]
    #: It is the model's data, and is given even where its default is None.
    main: bool = False
    #: The row holds only where the model is given a parameter of this name as well.
    beside: str = ""
    #: Though optional, it is given whenever the parameter of this name is.
    comes_with: str = ""


INPUTS = (
    # A graph has N nodes and E edges, and its nodes all belong to the first of a batch of graphs.
    Input("edge_index", ("int64[2,E]",), main=True),
    Input(r"\w*edge(_label)?_index", ("int64[2,E]",)),
    Input("adj(acency|_t|_matrix)?", ("float[N,N]", "float[B,N,N]")),
    Input(r"edge_(attrs?|feat\w*)", ("float[E,features]",)),
    Input("edge_weights?", ("float[E]",)),
    Input("edge_types?", ("int64[E]",)),
    Input(_ATOMS, ("int64[N]",), beside="pos|positions|coords"),
    Input("pos|positions|coords", ("float[N,3]",), beside=f"{_GRAPH}|{_ATOMS}"),
    Input("batch", ("int64[N](0, 1)", "int64[2,E]"), beside=f"{_GRAPH}|pos"),
    Input(
        r"[xhzy]|inputs?|(node_)?feat\w*",
        ("float[N,features]", "float[B,N,features]", "int64[N]"),
        beside=_GRAPH,
    ),
    # Images of any size come as one list of patches, with the grid of each: here one of 8×8.
    Input("pixel_values|hidden_states", ("float[64,patch]",), True, beside="(image_)?grid_thw"),
    Input("(image_)?grid_thw", ("int64[1,3]",), comes_with="pixel_values"),
    # A model of text and images puts the images where the text has a placeholder token.
    Input("input_ids", ("int64[1,T](image_token)",), True, beside="image_grid_thw"),
    Input("input_ids", ("int64[B,T](image_token)",), True, beside="pixel_values"),
    Input("mm_token_type_ids", ("int64[1,T](1, 2)",), comes_with="image_grid_thw"),
    Input(r"(pixel|image)_position_ids", ("int64[B,T,2]",)),
    Input("merge_sizes", ("int64[1](1, 2)",)),
    Input("bbox|boxes", ("int64[B,T,4]", "float[B,T,4]")),
    Input("(decoder_|qformer_)?input_ids", (TOKENS, "int64[B,T,channels]"), main=True),
    Input("pixel_values", (IMAGE, FRAMES, VIDEO, "float[B,1,channels,height,width]"), main=True),
    Input("pixel_values_videos", (FRAMES, VIDEO), main=True),
    Input("input_features", ("float[B,bands,steps]", "float[B,steps,bands]"), main=True),
    Input("input_values", (WAVEFORM, "float[B,1,samples]", AUDIO, "float[B,steps,bands]"), True),
    Input(r"(\w+_)?(lengths?|lens?)", ("int64[B]",)),
    Input(
        r"(\w+_)?(time_?steps?|time|sigmas?|noise_levels?)(_r|_ratio)?|t",
        ("int64[B]", "float[B]", "int64[B,frames]", "int64[B,T]"),
    ),
    Input(r"guidance(_scale)?|fps|(\w+_)?(seconds|ratio)|temperature", ("float[B]", "int64[B]")),
    Input(
        r"\w+_sizes?|resolution|\w*(coords|coordinates)",
        ("float[B,2]", "float[B,T,3]", "float[T,3]"),
    ),
    # Places in space, as a cloud or on a grid. A batch mostly shares them.
    Input(r"\w*(geom(etry)?|queries|mesh)", ("float[1,T,3]", "float[1,8,8,8,3]", "float[T,3]")),
    Input(r"\w*(points|kpts)", ("float[B,T,2]", "float[B,T,3]", "float[B,3,T]")),
    Input(r"\w*pool\w*|\w*t(ime)?_?emb\w*", (VECTOR,)),
    Input("(class_)?labels?|class_ids?|y|freq", ("int64[B]", "int64[B,T]")),
    Input("targets", (TOKENS,)),
    # An id may be a token, or the coordinates of one in a picture or a video.
    Input(r"\w+_ids", (TOKENS, "float[T,3]", "float[T,4]", "float[B,T,3]", "int64[T]")),
    Input(
        r"(\w+_)?(tokens?|ids?|idx|indices|indexes|words|text)", (TOKENS, "int64[T]", "int64[B]")
    ),
    Input(r"(\w+_)?attention_mask(_\w+)?", (TOKENS,)),
    Input(r"\w*observed_mask", ("float[B,steps,channels]", "float[B,steps]")),
    Input(
        r"\w*(mask(_\w+)?|padding)",
        ("bool[B,T]", "bool[B,steps]", "bool[B,samples]", "float[B,1,height,width]"),
    ),
    Input("(past|future)_values", ("float[B,steps,channels]", "float[B,steps]")),
    Input(r"\w*encoder_hidden_states\w*|context|memory", ("float[B,T,condition]", SEQUENCE)),
    Input(r"\w*hidden_states\w*|\w+_embeds|\w*embeddings", (SEQUENCE, "float[B,features,steps]")),
    Input(r"\w*(mel|spec)(gram|trogram|_specgram)?s?", ("float[B,bands,steps]",)),
    Input(r"waveforms?|wavs?|audio|speech", (WAVEFORM, "float[B,1,samples]", AUDIO)),
    Input(r"videos?|clips?", (VIDEO, FRAMES)),
    Input(r"(\w+_)?(images?|imgs?)\d?", (IMAGE, VOLUME)),
)
#: What a recurrent layer's state is called, when it follows the data.
STATE_NAMES = r"(\w+_)?(hidden|state|cell|carry|memory)s?(_?\d|_states?)?|[hc](x|c|_?[0nt]|_prev)?"


class PlainInput(NamedTuple):
    """Values for a parameter of `forward` that takes no tensor. `annotation` is searched for."""

    names: str
    annotation: str
    values: tuple[Any, ...]


#: The grids have as many cells as a sequence has tokens.
PLAIN_INPUTS = (
    PlainInput(".*", r"tuple\[int, int, int\]", ((1, 4, 4),)),
    PlainInput(".*", r"tuple\[int, int\]", ((4, 4),)),
    PlainInput("h|w|height|width", r"(\bint\b|^$)", (4,)),
    PlainInput(r"\w*len(gth)?", r"\bint\b", (16,)),
    PlainInput(".*", r"\bint\b", (1, 2, 0)),
    PlainInput(".*", r"\bfloat\b", (1.0,)),
)

#: The words by which docstrings and annotations name an axis, and the role of each.
AXIS_WORDS = (
    ("b|n|bs|n_batch|batch(_?size)?", "B"),
    (f"c|ch|channels?|{_CHANNELS}", "channels"),
    (r"h\d?|height|\w+_height", "height"),
    (r"w\d?|width|\w+_width", "width"),
    ("depth", "slices"),
    (rf"({_COUNT})?nodes", "N"),
    (rf"({_COUNT})?edges", "E"),
    (rf"({_COUNT})?(mels?|freqs?|frequency|mel_bins)", "bands"),
    (rf"[def]|dims?|features?|\w+_(dims?|channels)|hidden(_size)?|d_\w+|{_FEATURES}", "features"),
    (r"[tls]|\w*seq(uence)?(_?len(gth)?)?|\w*tokens|\w*te?xt(_len(gth)?)?", "T"),
    (rf"({_COUNT})?(times?|frames?|samples|steps|length)|\w+_length", "steps"),
)

#: Tokens that a form names as its range of values, and the names under which they are declared.
SPECIAL_TOKENS = {"image_token": ("image_token_id", "image_token_index")}
#: Attributes and arguments that declare a whole input shape, with or without its batch axis.
SHAPE_NAMES = "(input|in|latent)_(shape|size)"
#: Attributes that hold a model's settings, and an attribute of those that holds further ones.
CONFIG_NAMES = ("config", "cfg", "hparams", "pretrained_cfg", "default_cfg")
PART_CONFIG = r"\w+_config"

_Row = TypeVar("_Row", Download, Argument, Input)


def matches(names: str, name: str) -> bool:
    """Whether `name` is one of a row's `names`."""
    return re.fullmatch(names, name.lower()) is not None


def input_row(name: str, given: Iterable[str] = ()) -> Input | None:
    """The convention for a parameter of `forward`, in a call that has the parameters `given`."""
    rows = (r for r in INPUTS if not r.beside or any(matches(r.beside, each) for each in given))
    return row_for(rows, name)


def row_for(table: Iterable[_Row], name: str) -> _Row | None:
    """The first row of `table` that knows `name`."""
    return next((row for row in table if matches(row.names, name)), None)

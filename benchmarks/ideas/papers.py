"""For each model, what the figure in its paper shows.

The list is model-labelled, and was written before any of these models was drawn. A figure counts
only if it shows every point. Add to the list if you like, but never weaken a point.
"""

SHOWN_IN_PAPER: dict[str, tuple[str, ...]] = {
    "timm.mlp_mixer": (
        "The image is cut into patches, which pass repeated Mixer layers, pooling and a head",
        "One MLP mixes across tokens and another across channels",
        "Each MLP has a norm before it and a skip around it",
    ),
    "timm.focalnet": (
        "Focal modulation stands where attention would, beside an MLP",
        "Depthwise convolutions in series give levels of context, which are gated and summed",
        "The modulator multiplies the query",
    ),
    "timm.resnest": (
        "A residual block holds split attention",
        "The splits are summed and pooled, and dense layers and a softmax give their weights",
        "The weights multiply the splits, which are summed",
    ),
    "transformers.detr": (
        "A convolutional backbone feeds a transformer encoder and a decoder",
        "Learned object queries enter the decoder",
        "Two heads give classes and boxes",
    ),
    "transformers.mae": (
        "Only a kept subset of the patches enters the encoder",
        "Mask tokens are added before a smaller decoder",
        "The decoder predicts pixels",
    ),
    "transformers.llava": (
        "A vision encoder feeds a projection",
        "The image tokens are placed among the text tokens",
        "A language model reads both",
    ),
    "transformers.sam": (
        "An image encoder gives an embedding",
        "A prompt encoder takes points",
        "A mask decoder takes both, and gives masks and their scores",
    ),
    "transformers.perceiver": (
        "A learned latent array",
        "The latents cross-attend to the input",
        "Repeated self-attention works on the latents",
    ),
    "transformers.deepseek_v3": (
        "A repeated block of attention and experts",
        "Latent attention compresses queries, and keys and values, and expands them again",
        "A router chooses among routed experts, beside a shared one",
    ),
    "transformers.qwen3_next": (
        "Three delta-net layers alternate with one attention layer",
        "The delta net has projections, a convolution, the delta rule and an output gate",
        "Each layer has a mixture of experts",
    ),
    "diffusers.dit": (
        "Patches of the latent pass repeated blocks, and are put back together",
        "The timestep and the label condition each block",
        "The condition scales and shifts the norms, and gates attention and the MLP",
    ),
    "diffusers.flux": (
        "Double-stream blocks come before single-stream blocks",
        "Text and image tokens meet in one attention",
        "The timestep and the pooled text modulate every block",
    ),
    "diffusers.stable_diffusion_unet": (
        "A U with skips between its levels",
        "The text enters the blocks by cross-attention",
        "The timestep conditions the blocks",
    ),
    "diffusers.vq_vae": (
        "An encoder, a quantiser and a decoder",
        "The nearest entry of a learned codebook replaces each vector",
        "The gradient passes straight through the quantiser",
    ),
    "diffusers.vae": (
        "An encoder and a decoder",
        "The latent is sampled from a mean and a variance, with noise",
    ),
    "byol_pytorch.byol": (
        "An online encoder and projector with a predictor, and a target with none",
        "No gradient flows into the target",
        "A loss compares the prediction with the target's projection",
    ),
    "peft.lora": (
        "The pretrained weights are frozen",
        "A trained pair of low-rank matrices runs beside a weight, and the results are added",
    ),
    "peft.prompt_tuning": (
        "A learned prompt is put before the embedded text",
        "The model itself is frozen",
    ),
    "neuralop.fno": (
        "A lifting, repeated Fourier layers and a projection",
        "A Fourier transform, weights on the low modes, and the inverse transform",
        "A linear path beside it is added before the activation",
    ),
    "torch_geometric.gat": (
        "Attention weights are normalised over each node's edges",
        "The neighbours' features are summed with those weights",
        "There are several heads",
    ),
    "torch_geometric.schnet": (
        "Embedded atoms pass repeated interaction blocks, and are summed into an energy",
        "Distances are expanded in radial functions, and feed every interaction",
        "A continuous-filter convolution multiplies neighbours by generated filters and sums them",
    ),
    "torch_geometric.gin": (
        "Each layer sums the neighbours and adds the node itself",
        "An MLP follows the sum",
    ),
    "kornia.loftr": (
        "A convolutional backbone gives coarse and fine features of two images",
        "A transformer alternates self- and cross-attention on the coarse features",
        "Coarse matching is followed by a fine stage",
    ),
    "stable_baselines3.sac": (
        "The actor gives a mean and a deviation",
        "The action is sampled with noise, and squashed by tanh",
        "There are critics too",
    ),
    "stable_baselines3.actor_critic": (
        "Three convolutions and a dense layer are shared",
        "A policy head, from which an action is sampled, and a value head",
    ),
    "snntorch.spiking_net": (
        "Dense layers alternate with leaky integrate-and-fire neurons",
        "They are run for many time steps",
        "The membrane potential is carried from step to step",
    ),
    "vit_pytorch.vit": (
        "Patches are embedded, and get a learned class token and positions",
        "A repeated block of attention and an MLP, each with a skip",
        "The head reads the class token alone",
    ),
    "vit_pytorch.maxvit": (
        "A stem and four stages of falling resolution",
        "Each block is an MBConv and two attentions",
        "One attention works within windows, and the other across a grid",
    ),
    "vit_pytorch.crossvit": (
        "Two branches embed small and large patches, each with its own encoder",
        "Cross-attention fuses the branches",
        "The results of two heads are added",
    ),
    "open_clip.clip": (
        "An image encoder and a text encoder stand side by side",
        "Each is projected and normalised",
        "Their product gives the similarities",
    ),
    "zuko.realnvp": (
        "Several coupling layers in series",
        "One part passes unchanged, and a network of it scales and shifts the other",
    ),
    "vector_quantize_pytorch.residual_vq": (
        "Several quantisers in series, each with a codebook",
        "Each takes what the ones before left over",
        "Their results are summed",
    ),
    "x_transformers.transformer": (
        "An encoder and a decoder, each repeated",
        "The decoder has masked self-attention, and cross-attention to the encoder",
        "Each sublayer has a skip and a norm",
    ),
    "braindecode.eegnet": (
        "A convolution along time",
        "A depthwise convolution across the electrodes",
        "A separable convolution before the classifier",
    ),
    "torchaudio.conformer": (
        "Two feed-forward modules, each added at half weight, enclose the block",
        "Self-attention and a convolution module stand between them, each with a skip",
        "The convolution module is pointwise, GLU, depthwise, norm, Swish and pointwise",
    ),
    "torchaudio.conv_tasnet": (
        "An encoder, a separator and a decoder",
        "The separator's masks multiply the encoded mixture",
        "Stacked dilated blocks each give a residual and a skip result",
    ),
    "torchtsmixer.tsmixer": (
        "A repeated layer mixes along time and then along features",
        "Each mixing has a skip",
        "A projection along time gives the forecast",
    ),
    "torchvision.shufflenet_v2": (
        "The channels are split, and one half passes unchanged",
        "The other passes a 1×1, a depthwise 3×3 and a 1×1 convolution",
        "The halves are joined, and the channels shuffled",
    ),
    "monai.unetr": (
        "A transformer encodes patches of the volume",
        "Results of several of its layers are upsampled as skips",
        "A convolutional decoder joins them, level by level",
    ),
    "segmentation_models_pytorch.deeplab_v3_plus": (
        "An encoder feeds parallel atrous convolutions and image pooling",
        "The upsampled result is joined with low-level features",
        "A convolution and a last upsampling give the prediction",
    ),
}

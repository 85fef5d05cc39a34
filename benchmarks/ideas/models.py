"""How each model is built and run. A function imports its own library, so any may be missing."""

from collections.abc import Callable

import torch
from torch import nn

from sphinx_modelgraph import Trace, trace

IMAGE = "B,3,224,224"
_SMALL_TEXT = {
    "vocab_size": 1000,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
}


def tracer_of(name: str) -> Callable[[], Trace]:
    """The function below that traces the model called "library.model"."""
    return globals()[name.partition(".")[2]]


def mlp_mixer() -> Trace:
    return trace("timm.create_model('mixer_b16_224')", input=IMAGE)


def focalnet() -> Trace:
    return trace("timm.create_model('focalnet_tiny_lrf')", input=IMAGE)


def resnest() -> Trace:
    return trace("timm.create_model('resnest50d')", input=IMAGE)


def detr() -> Trace:
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91)
    return trace(lambda: DetrForObjectDetection(config), input=IMAGE)


def mae() -> Trace:
    from transformers import ViTMAEConfig, ViTMAEForPreTraining

    return trace(lambda: ViTMAEForPreTraining(ViTMAEConfig()), input=IMAGE)


def llava() -> Trace:
    from transformers import (
        CLIPVisionConfig,
        LlamaConfig,
        LlavaConfig,
        LlavaForConditionalGeneration,
    )

    vision = CLIPVisionConfig(**_SMALL_TEXT, image_size=56, patch_size=14)
    config = LlavaConfig(
        vision_config=vision, text_config=LlamaConfig(**_SMALL_TEXT), image_token_index=999
    )
    tokens = torch.tensor([[1, *[999] * 16, *range(2, 9)]])
    inputs = {"input_ids": tokens, "pixel_values": torch.zeros(1, 3, 56, 56)}
    return trace(LlavaForConditionalGeneration(config), kwargs=inputs)


def sam() -> Trace:
    from transformers import SamConfig, SamModel

    inputs = "pixel_values=float[1,3,1024,1024], input_points=float[1,1,2,2]"
    return trace(lambda: SamModel(SamConfig()), input=inputs)


def perceiver() -> Trace:
    from transformers import PerceiverConfig, PerceiverModel

    config = PerceiverConfig(num_self_attends_per_block=6)
    return trace(lambda: PerceiverModel(config), input="inputs=float[B,2048,768]")


def deepseek_v3() -> Trace:
    from transformers import DeepseekV3Config, DeepseekV3ForCausalLM

    config = DeepseekV3Config(num_hidden_layers=9)
    return trace(lambda: DeepseekV3ForCausalLM(config), input="int64[B,T]")


def qwen3_next() -> Trace:
    from transformers import Qwen3NextConfig, Qwen3NextForCausalLM

    config = Qwen3NextConfig(num_hidden_layers=8)
    return trace(lambda: Qwen3NextForCausalLM(config), input="int64[B,T]")


def dit() -> Trace:
    inputs = "float[B,4,32,32], timestep=int64[B], class_labels=int64[B]"
    return trace("diffusers.DiTTransformer2DModel(num_layers=6)", input=inputs)


def flux() -> Trace:
    inputs = (
        "float[B,256,64], encoder_hidden_states=float[B,77,4096], pooled_projections=float[B,768],"
        " timestep=float[B], img_ids=float[256,3], txt_ids=float[77,3]"
    )
    return trace(
        "diffusers.FluxTransformer2DModel(num_layers=4, num_single_layers=8)", input=inputs
    )


def stable_diffusion_unet() -> Trace:
    inputs = "float[B,4,64,64], timestep=int64[B], encoder_hidden_states=float[B,77,768]"
    return trace("diffusers.UNet2DConditionModel(cross_attention_dim=768)", input=inputs)


_TWO_LEVELS = {
    "down_block_types": ("DownEncoderBlock2D",) * 2,
    "up_block_types": ("UpDecoderBlock2D",) * 2,
    "block_out_channels": (64, 128),
}


def vq_vae() -> Trace:
    from diffusers import VQModel

    return trace(lambda: VQModel(**_TWO_LEVELS), input="B,3,32,32")


def vae() -> Trace:
    from diffusers import AutoencoderKL

    return trace(
        lambda: AutoencoderKL(**_TWO_LEVELS), input="float[B,3,32,32], sample_posterior=True"
    )


def byol() -> Trace:
    from byol_pytorch import BYOL
    from torchvision.models import resnet18

    same = nn.Identity()
    model = BYOL(resnet18(), 64, hidden_layer="avgpool", augment_fn=same, augment_fn2=same)
    return trace(model, input="4,3,64,64", mode="train")


def _adapted(config: object) -> Trace:
    from peft import get_peft_model
    from transformers import LlamaConfig, LlamaForCausalLM

    model = get_peft_model(LlamaForCausalLM(LlamaConfig(**_SMALL_TEXT)), config)
    return trace(model, input="input_ids=int64[B,T]")


def lora() -> Trace:
    from peft import LoraConfig

    return _adapted(LoraConfig(task_type="CAUSAL_LM", r=8))


def prompt_tuning() -> Trace:
    from peft import PromptTuningConfig

    return _adapted(PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=20))


def fno() -> Trace:
    from neuralop.models import FNO

    model = FNO(n_modes=(16, 16), in_channels=3, out_channels=1, hidden_channels=32)
    return trace(model, input="B,3,64,64")


_GRAPH = "float[50,16], int64[2,200](0,50)"


def gat() -> Trace:
    from torch_geometric.nn import GAT

    return trace(GAT(16, 64, num_layers=2, out_channels=7, heads=8), input=_GRAPH)


def gin() -> Trace:
    from torch_geometric.nn import GIN

    return trace(GIN(16, 64, num_layers=5), input=_GRAPH)


def schnet() -> Trace:
    from torch_geometric.nn import SchNet

    def all_pairs(pos: torch.Tensor, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """In place of the radius graph, which needs a compiled extension."""
        edges = (1 - torch.eye(len(pos))).nonzero().T
        return edges, (pos[edges[0]] - pos[edges[1]]).norm(dim=-1)

    return trace(SchNet(interaction_graph=all_pairs), input="int64[12](1,9), float[12,3]")


def loftr() -> Trace:
    from kornia.feature import LoFTR

    images = {name: torch.rand(1, 1, 96, 96) for name in ("image0", "image1")}
    return trace(LoFTR(pretrained=None), (images,))


def sac() -> Trace:
    from gymnasium.spaces import Box
    from stable_baselines3.sac.policies import SACPolicy

    return trace(SACPolicy(Box(-1, 1, (17,)), Box(-1, 1, (6,)), lambda _: 3e-4), input="B,17")


def actor_critic() -> Trace:
    from gymnasium.spaces import Box, Discrete
    from stable_baselines3.common.policies import ActorCriticCnnPolicy

    policy = ActorCriticCnnPolicy(Box(0, 255, (4, 84, 84), "uint8"), Discrete(6), lambda _: 3e-4)
    return trace(policy, input="uint8[B,4,84,84]")


def spiking_net() -> Trace:
    from snntorch import Leaky

    class SpikingNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.fc1, self.lif1 = nn.Linear(784, 1000), Leaky(beta=0.95)
            self.fc2, self.lif2 = nn.Linear(1000, 10), Leaky(beta=0.95)

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            mem1, mem2, spikes = self.lif1.reset_mem(), self.lif2.reset_mem(), []
            for _ in range(25):
                spk1, mem1 = self.lif1(self.fc1(x), mem1)
                spk2, mem2 = self.lif2(self.fc2(spk1), mem2)
                spikes.append(spk2)
            return torch.stack(spikes)

    return trace(SpikingNet(), input="B,784")


def vit() -> Trace:
    sizes = "image_size=224, patch_size=16, dim=768, depth=12, heads=12, mlp_dim=3072"
    return trace(f"vit_pytorch.ViT({sizes}, num_classes=1000)", input=IMAGE)


def maxvit() -> Trace:
    target = "vit_pytorch.max_vit.MaxViT(num_classes=1000, dim=64, depth=(2, 2, 5, 2))"
    return trace(target, input=IMAGE)


def crossvit() -> Trace:
    sizes = "image_size=240, num_classes=1000, sm_dim=192, lg_dim=384"
    return trace(f"vit_pytorch.cross_vit.CrossViT({sizes})", input="B,3,240,240")


def clip() -> Trace:
    from open_clip import CLIP, get_model_config

    inputs = f"float[{IMAGE}], int64[B,77]"
    return trace(lambda: CLIP(**get_model_config("ViT-B-32")), input=inputs, method="get_logits")


def realnvp() -> Trace:
    from zuko.flows import RealNVP

    return trace(RealNVP(features=6, context=4, transforms=4), input="B,4")


def residual_vq() -> Trace:
    from vector_quantize_pytorch import ResidualVQ

    return trace(ResidualVQ(dim=64, num_quantizers=8, codebook_size=256), input="B,50,64")


def transformer() -> Trace:
    from x_transformers import XTransformer

    sizes = {"num_tokens": 1000, "depth": 6, "heads": 8, "max_seq_len": 128}
    both = {f"{side}_{key}": size for side in ("enc", "dec") for key, size in sizes.items()}
    return trace(lambda: XTransformer(dim=512, **both), input="int64[B,24], int64[B,17]")


def eegnet() -> Trace:
    from braindecode.models import EEGNet

    return trace(EEGNet(n_chans=22, n_outputs=4, n_times=1000), input="B,22,1000")


def conformer() -> Trace:
    from torchaudio.models import Conformer

    model = Conformer(80, num_heads=4, ffn_dim=320, num_layers=4, depthwise_conv_kernel_size=31)
    return trace(model, (torch.rand(2, 100, 80), torch.tensor([100, 60])))


def conv_tasnet() -> Trace:
    return trace("torchaudio.models.ConvTasNet", input="B,1,8000")


def tsmixer() -> Trace:
    sizes = "sequence_length=96, prediction_length=24, input_channels=7, num_blocks=4"
    return trace(f"torchtsmixer.TSMixer({sizes})", input="B,96,7")


def shufflenet_v2() -> Trace:
    return trace("torchvision.models.shufflenet_v2_x1_0", input=IMAGE)


def unetr() -> Trace:
    target = "monai.networks.nets.UNETR(in_channels=1, out_channels=14, img_size=96)"
    return trace(target, input="B,1,96,96,96")


def deeplab_v3_plus() -> Trace:
    target = "segmentation_models_pytorch.DeepLabV3Plus(encoder_weights=None)"
    return trace(target, input="B,3,256,256")

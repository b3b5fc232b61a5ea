# The defaults of NNI's QAT_Quantizer: affine codes with one scale a tensor, float biases, and no
# freezes. NNI publishes no ImageNet schedule, so this has torchvision's optimizer.
model:
  name: mobilenet_v2
  weights: hf:timm/mobilenetv2_100.ra_in1k
data:
  root: ~/imagenet
  exif_rotation: false
  global_batch_size: 256
quantization:
  target: custom
  custom: {bias: float, before_add: false, before_activation: false, logits: false}
  weights: {symmetric: false, per_channel: false}
  range_momentum: 0.01
  equalize: false
  balance_rounding: false
  correct_biases: false
phases:
  - {kind: qat, epochs: 10, lr: 1.0e-4}
output: runs/nni_mobilenet_v2

# TI's QAT for TIDL: ten epochs, with its freezes after the fourth and the sixth.
model:
  name: mobilenet_v2
  weights: hf:timm/mobilenetv2_100.ra_in1k
data:
  root: ~/imagenet
  exif_rotation: false
  global_batch_size: 64
quantization:
  target: tidl
  clamp_outliers: true
  range_momentum: 0.001
  equalize: false
  balance_rounding: false
  correct_biases: false
phases:
  - {kind: qat, epochs: 4, lr: 1.0e-5, optimizer: {name: sgd, weight_decay: 4.0e-5}, schedule: cosine}
  - {kind: freeze_bn, epochs: 2}
  - {kind: freeze_ranges, epochs: 4}
output: runs/ti_mobilenet_v2

# torchvision's QAT of MobileNetV2, which it ran on 8 GPUs.
model:
  name: mobilenet_v2
  weights: hf:timm/mobilenetv2_100.ra_in1k
data:
  root: ~/imagenet
  exif_rotation: false
  global_batch_size: 256
quantization:
  target: qnnpack
  equalize: false
  balance_rounding: false
  correct_biases: false
phases:
  - kind: qat
    epochs: 4
    lr: 1.0e-4
    optimizer: {name: sgd, momentum: 0.9, weight_decay: 1.0e-4}
    schedule: {name: step, step_epochs: 30, gamma: 0.1}
  - {kind: freeze_bn, epochs: 1}
  - {kind: freeze_ranges, epochs: 85}
output: runs/torchvision_mobilenet_v2

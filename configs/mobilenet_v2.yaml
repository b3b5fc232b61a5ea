# MobileNetV2 on ImageNet, with the settings of torchvision's QAT reference.
model:
  name: mobilenet_v2
  weights: hf:timm/mobilenetv2_100.ra_in1k
data:
  root: ~/imagenet
  global_batch_size: 256
phases:
  - {kind: qat, epochs: 4, lr: 1.0e-4, optimizer: {name: sgd, momentum: 0.9, weight_decay: 1.0e-4}}
  - {kind: freeze_bn, epochs: 1}
  - {kind: freeze_ranges, epochs: 5}
output: runs/mobilenet_v2

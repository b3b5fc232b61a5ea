# MQBench's example for TensorRT: one epoch of LSQ.
model:
  name: resnet18
  weights: hf:timm/resnet18.tv_in1k
data:
  root: ~/imagenet
  exif_rotation: false
  global_batch_size: 128
quantization:
  target: tensorrt
  quantizer: lsq
  weights: {observer: minmax}
  activations: {observer: moving_average}
  calibration_images: 100
  equalize: false
  balance_rounding: false
  correct_biases: false
phases:
  - {kind: freeze_bn, epochs: 1, lr: 1.0e-4, optimizer: {name: sgd, weight_decay: 1.0e-4}}
output: runs/mqbench_resnet18

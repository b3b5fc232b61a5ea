# MQBench's example for TensorRT: one epoch of LSQ.
model:
  name: mobilenet_v2
  weights: hf:timm/mobilenetv2_100.ra_in1k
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
  - {kind: freeze_bn, epochs: 1, lr: 1.0e-5, optimizer: {name: adam, weight_decay: 0}}
output: runs/mqbench_mobilenet_v2

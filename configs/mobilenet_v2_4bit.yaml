# 4-bit weights and activations, after Nagel et al., "Overcoming Oscillations in
# Quantization-Aware Training" (2022).
model:
  name: mobilenet_v2
  weights: hf:timm/mobilenetv2_100.ra_in1k
data:
  root: ~/imagenet
  exif_rotation: false
  global_batch_size: 256
quantization:
  target: academic
  quantizer: lsq
  weights: {bits: 4, per_channel: false}
  activations: {bits: 4}
  oscillation_freezing: 0.01
training:
  reestimate_bn_batches: 50
phases:
  - {kind: qat, epochs: 20, lr: 0.0033, optimizer: {name: sgd, weight_decay: 5.0e-5}, schedule: cosine}
output: runs/mobilenet_v2_4bit

# Quantizes what fashion_float.yaml trained.
model:
  name: mobilenet_v2
  stem: small
  weights: runs/fashion-float/float.safetensors
data:
  root: runs/fashion-data
  image_size: 28
  resize_size: 28
  mean: 0.286
  std: 0.353
  crop_scale: [0.85, 1.0]
  crop_ratio: [0.9, 1.1]

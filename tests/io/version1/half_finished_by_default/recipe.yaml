# Written by qat-train, with every default filled in.
model:
  onnx: "colours.onnx"
  weights: null
  stem: imagenet
  width: 1
data:
  root: "data"
  train: null
  val: null
  train_labels: null
  val_labels: null
  classes: null
  head: whole
  epoch_fraction: 1
  bad_images: stop
  exif_rotation: false
  image_size: 16
  resize_size: 18
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  crop_scale: [0.7, 1]
  crop_ratio: [0.75, 1.3333333333333333]
  flip_probability: 0.5
  batch_size: 8
  eval_batch_size: 64
  workers: 0
  cache_mb: 0
quantization:
  target: onnxruntime
  quantizer: null
  weights: {}
  activations: {}
  rules: []
  calibration_images: 16
  range_momentum: 0.01
  range_lr: 0.001
  percentile: 99.99
  full_range_weights: false
  clamp_outliers: false
  balance_rounding: true
  oscillation_dampening: 0
  oscillation_freezing: 0
training:
  label_smoothing: 0
  clip_grad_norm: 0
  accumulation: 1
  sync_bn: false
  weight_average: 0
  reestimate_bn_batches: 0
distillation:
  share: 1
  temperature: 1
  teacher: null
runtime:
  precision: auto
  kernels: fused
  threads: 1
  cuda_graph: true
  deterministic: false
  log_every_steps: 1
  checkpoint_every_s: 0
  timeout_s: 600
  report_images: 0
phases:
  - kind: freeze_bn
    epochs: 1
    lr: 1.0e-05
    optimizer:
      name: adam
      beta1: 0.9
      beta2: 0.999
      eps: 1.0e-08
      weight_decay: 0
      decay_norms_and_biases: true
    schedule:
      name: cosine
      min_lr: 0
      warmup_epochs: 0
      warmup_factor: 0.01
seed: 0
output: "run"

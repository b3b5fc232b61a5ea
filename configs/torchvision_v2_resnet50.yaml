# torchvision's second recipe, from scratch, and then QAT. torchvision trains on crops of 176 px and
# validates at 224; here both are 224.
model:
  name: resnet50
data:
  root: ~/imagenet
  exif_rotation: false
  resize_size: 232
  global_batch_size: 1024
  augment: {policy: trivial, erase: 0.1, mixup: 0.2, cutmix: 1.0, repeats: 4}
quantization:
  equalize: false
  balance_rounding: false
  correct_biases: false
training:
  label_smoothing: 0.1
  weight_average: 0.99994
phases:
  - kind: float
    epochs: 600
    lr: 0.5
    optimizer: {name: sgd, momentum: 0.9, weight_decay: 2.0e-5, decay_norms_and_biases: false}
    schedule: {name: cosine, warmup_epochs: 5}
  - {kind: freeze_bn, epochs: 1, lr: 1.0e-4, schedule: cosine}
output: runs/torchvision_v2_resnet50

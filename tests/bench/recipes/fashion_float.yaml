# The demo's model, in float, on all of Fashion-MNIST. For the images:
#   python data/demo/make_sheets.py IDX_FOLDER runs/fashion-sheets --all
#   build/qat-unpack-demo runs/fashion-sheets runs/fashion-data
extends: ../../../configs/demo.yaml
data:
  root: runs/fashion-data
  batch_size: 128
  cache_mb: 400
phases:
  - kind: float
    epochs: 3
    lr: 0.004
    optimizer: {name: adamw, weight_decay: 0.05, decay_norms_and_biases: false}
    schedule: {name: cosine, warmup_epochs: 0.2}
output: runs/fashion-float

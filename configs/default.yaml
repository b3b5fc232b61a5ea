# All that a pretrained model needs. Without phases, it gets the default training.
model:
  weights: hf:timm/resnet18.a1_in1k
data:
  root: ~/imagenet
output: runs/default

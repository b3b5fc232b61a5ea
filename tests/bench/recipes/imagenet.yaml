# $IMAGENET holds train/, with all 1,000 classes, and val/.
model:
  name: resnet18
  weights: hf:timm/resnet18.a1_in1k
data:
  root: $IMAGENET

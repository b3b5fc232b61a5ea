# $IMAGEWOOF holds ten of the classes of $IMAGENET.
extends: imagenet.yaml
data:
  root: $IMAGEWOOF
  classes: $IMAGENET/train
  head: subset
  image_size: 160

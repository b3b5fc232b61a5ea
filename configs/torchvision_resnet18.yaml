# torchvision's post-training quantization of ResNet-18. Its histogram observer minimizes the
# squared error.
model:
  name: resnet18
  weights: hf:timm/resnet18.tv_in1k
data:
  root: ~/imagenet
  exif_rotation: false
  batch_size: 32
quantization:
  target: fbgemm
  activations: {observer: mse}
  calibration_images: 1024
  equalize: false
  balance_rounding: false
  correct_biases: false
phases:
  - {kind: ptq}
output: runs/torchvision_resnet18

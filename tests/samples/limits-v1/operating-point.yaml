format: trteval.limits
version: 1
deploy_conf: 0.35
class_conf: {person: 0.2}
deploy_iou: 0.45
max_false_per_image: 1.5
min_class_ap: {person: 40}
min_class_precision: 50
min_class_recall: {person: 90}
max_class_precision_drop: {car: 3}
max_class_recall_drop: {person: 2, car: 5}
max_class_false_per_image: {person: 0.2}
max_inference_ms: 20

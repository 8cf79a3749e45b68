"""Detections against labels: mAP, precision, recall and delay."""

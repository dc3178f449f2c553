"""The image modality: image files, cameras and their poses, and quality metrics, all on NumPy arrays."""

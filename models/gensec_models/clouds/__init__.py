"""The point cloud modality: file formats, sampling, outlier removal, tiling, metrics and rendering."""

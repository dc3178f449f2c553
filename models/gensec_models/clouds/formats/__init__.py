"""One reader for each file format.

A reader returns `PointCloudData`. It raises `UnreadableFileError` for a problem that it can explain, and may raise any
other exception for a corrupt file. `gensec_models.clouds.files` converts both to an InputError that names the file.
"""

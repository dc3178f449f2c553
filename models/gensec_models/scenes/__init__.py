"""The 3D scene processing of the GAM-3DSC paper: radiance fields from posed photos, and extraction of one object."""

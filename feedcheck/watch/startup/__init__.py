"""This folder goes on a watched command's PYTHONPATH, so it holds nothing but `sitecustomize`."""

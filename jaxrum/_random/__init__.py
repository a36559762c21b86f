"""Random bits and draws that depend on a key alone. They import only `_util`."""

"""The audit and the figures of Saha and Gopalan's paper."""

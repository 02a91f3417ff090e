"""The "kernel driver" behind the fake libcuda and NVML: one process that holds one machine's state."""

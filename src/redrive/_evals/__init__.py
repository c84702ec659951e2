"""`redrive eval`: reruns a set of golden runs, and compares each rerun with its original.

`goldens` selects the runs, `evaluation` schedules the reruns and gives verdicts, and `trial` is one rerun.
"""

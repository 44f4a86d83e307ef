"""What the readers of the Slurm controller's two outputs share: its log and its listings of jobs.

`jobcomp` and `squeue` spell each job as a row of sacct's, so that one set of rules gives it the
same id and the same fields from all three.
"""
